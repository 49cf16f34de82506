-- `contract::decide`, for one call. A missing value or record is false.
--
-- Each function takes the key's value, the call's amount, and the record of its request id. It
-- returns the answer, the key's new value, and the record to write, if any.
-- luacheck: read globals integer

local add = integer.add
local decide = {}

function decide.add(value, delta, earlier)
  if earlier then
    local first, sum = string.match(earlier, '^added (%S+) (%S+)$')
    return first == delta and sum or 'id_reused', value
  end
  local sum = add(value or '0', delta)
  if not sum then
    return 'overflow', value
  end
  return sum, sum, 'added ' .. delta .. ' ' .. sum
end

-- `count` adds of one delta, with no ids. Far from overflow they cost as much as one, and their
-- answer is `first+delta*count`.
function decide.adds(value, delta, count)
  local start = value or '0'
  if count ~= '1' and #start < 15 and #delta + #count < 15 then
    return add(start, delta) .. '+' .. delta .. '*' .. count, string.format('%.0f', start + delta * count)
  end
  local answers = {}
  for index = 1, tonumber(count) do
    local sum = add(value or '0', delta)
    answers[index], value = sum or 'overflow', sum or value
  end
  return table.concat(answers, ' '), value
end

function decide.put(value, units, earlier)
  local record = 'put ' .. units
  if earlier then
    return earlier == record and 'yes' or 'id_reused', value
  end
  local sum = add(value or '0', units)
  if not sum then
    return 'overflow', value
  end
  return 'yes', sum, record
end

function decide.take(value, units, earlier)
  local record = 'taken ' .. units
  if earlier then
    return earlier == record and 'yes' or earlier == 'released' and 'released' or 'id_reused', value
  end
  -- Taking nothing must not create the key.
  if units == '0' then
    return 'yes', value, record
  end
  local left = add(value or '0', '-' .. units)
  if not left or integer.is_negative(left) then
    return 'insufficient', value
  end
  return 'yes', left, record
end

function decide.release(value, _, earlier)
  if not earlier then
    return 'no', value, 'released'
  end
  local units = string.match(earlier, '^taken (%S+)$')
  if not units then
    return earlier == 'released' and 'no' or 'id_reused', value
  end
  if units == '0' then
    return 'yes', value, 'released'
  end
  local sum = add(value or '0', units)
  if not sum then
    return 'overflow', value
  end
  return 'yes', sum, 'released'
end

function decide.set(_, new)
  return 'yes', new
end

function decide.set_if_absent(value, new)
  return value and 'no' or 'yes', value or new
end

function decide.remove(value)
  return value or 'no', false
end

return decide
