-- Signed 64-bit integers as decimal strings, since Lua's numbers round past 2^53.

local format, sub = string.format, string.sub
local BILLION = 1e9
local MAX_BILLIONS, MAX_REST = 9223372036, 854775807

local integer = { MAX = '9223372036854775807' }

function integer.is_negative(text)
  return sub(text, 1, 1) == '-'
end

-- The billions and the rest, each with the sign of the whole.
local function split(text)
  local sign = 1
  if integer.is_negative(text) then
    sign, text = -1, sub(text, 2)
  end
  return sign * (tonumber(sub(text, 1, -10)) or 0), sign * tonumber(sub(text, -9))
end

-- The sum, or nil if it does not fit.
function integer.add(a, b)
  -- `%d` is much the faster, but takes a C `long`, which may have 32 bits.
  if #a < 10 and #b < 10 then
    return format('%d', a + b)
  elseif #a < 16 and #b < 16 then
    return format('%.0f', a + b)
  end
  local a_billions, a_rest = split(a)
  local b_billions, b_rest = split(b)
  local billions, rest = a_billions + b_billions, a_rest + b_rest
  if rest >= BILLION or (billions < 0 and rest > 0) then
    billions, rest = billions + 1, rest - BILLION
  elseif rest <= -BILLION or (billions > 0 and rest < 0) then
    billions, rest = billions - 1, rest + BILLION
  end
  if billions == 0 then
    return format('%.0f', rest)
  end
  local size = math.abs(billions)
  if size > MAX_BILLIONS or (size == MAX_BILLIONS and (rest > MAX_REST or rest < -MAX_REST - 1)) then
    return nil
  end
  return format('%.0f%09.0f', billions, math.abs(rest))
end

-- Whether `a` is above `b`, which is not negative.
function integer.is_above(a, b)
  return (#a > #b or #a == #b and a > b) and not integer.is_negative(a)
end

-- Whether HINCRBY would take it as a value.
function integer.is_valid(text)
  if not string.find(text, '^%-?[1-9]%d*$') then
    return text == '0'
  end
  return #text < 19 or (#text <= 20 and integer.add(text, '0') ~= nil)
end

return integer
