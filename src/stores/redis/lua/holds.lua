-- `logic::holds`, for the calls of one batch. It only reads, and returns what to write.
--
-- A hold is a field of the name's hash of holds: its state, its time and its cart, with spaces between.
-- A sorted set has a member for each: `held` or `ended`, the time in 15 digits, and the order id.
-- luacheck: read globals integer

local holds = {}

local function member(order, hold)
  return string.format('%s:%015.0f:', hold.state == 'held' and 'held' or 'ended', hold.time) .. order
end

local function encode(hold)
  return string.format('%s %.0f ', hold.state, hold.time) .. hold.cart
end

local function decode(stored)
  local state, time, cart = string.match(stored, '^(%a+) (%d+) (.*)$')
  return { state = state, time = tonumber(time), cart = cart }
end

-- A cart's keys, each with its units as text. cjson would round the units, so it gets only the keys.
local function lines_of(cart)
  local masked = string.gsub(cart, '\\.', '__')
  local lines, at = {}, 3
  while at < #cart do
    local _, key_end, units = string.find(masked, '^"[^"]*"(,%d+)', at)
    lines[#lines + 1] = { cjson.decode(string.sub(cart, at, key_end - #units)), string.sub(units, 2) }
    at = key_end + 4
  end
  return lines
end

-- Gives each line's key the value that `change` makes. Returns the answer of the first that fails.
local function change_all(stock, cart, change)
  local lines, values = lines_of(cart), {}
  for at, line in ipairs(lines) do
    local old = stock.get(line[1])
    if old and not integer.is_valid(old) then
      return 'unstorable'
    end
    local new, refusal = change(old or '0', line[2], at)
    if not new then
      return refusal
    end
    values[at] = new
  end
  for at, line in ipairs(lines) do
    stock.set(line[1], values[at])
  end
end

local function take(value, units, line)
  local left = integer.add(value, '-' .. units)
  return left and not integer.is_negative(left) and left, '<' .. line - 1
end

local function put_back(value, units)
  return integer.add(value, units), 'overflow'
end

local WHEN_OVER = { confirmed = 'yes', cancelled = 'released', held = 'expired', expired = 'expired' }

local function answer_new(context, call, lifetime, cart)
  if call == 'hold' then
    local refusal = change_all(context.stock, cart, take)
    return refusal or 'yes', not refusal and { state = 'held', time = context.now + lifetime, cart = cart }
  elseif call == 'cancel' then
    return 'no', { state = 'cancelled', time = context.now + context.keep, cart = '[]' }
  end
  return call == 'expire' and 'no' or 'unknown_order'
end

local function answer(context, hold, call, lifetime, cart)
  local is_held, is_due = hold.state == 'held', hold.time <= context.now
  local function finish(state)
    hold.state, hold.time = state, math.max(hold.time, context.now) + context.keep
  end
  if call == 'cancel' or call == 'expire' then
    if not is_held or (call == 'expire' and not is_due) then
      return 'no'
    end
    local refusal = change_all(context.stock, hold.cart, put_back)
    if refusal then
      return refusal
    end
    finish(is_due and 'expired' or 'cancelled')
    return is_due and call == 'cancel' and 'no' or 'yes'
  elseif call == 'hold' and hold.cart ~= '[]' and hold.cart ~= cart then
    return 'id_reused'
  elseif not is_held or is_due then
    hold.time = is_held and 0 or hold.time
    return WHEN_OVER[hold.state]
  elseif call == 'extend' then
    hold.time = math.max(hold.time, context.now + lifetime)
  elseif call == 'confirm' then
    finish('confirmed')
  end
  return 'yes'
end

-- Answers one order's calls, which are `call lifetime cart` in `arguments` from `first` to `last`.
-- `context` has `now`, `keep`, and `stock` with its `get` and `set`.
--
-- Returns the answers; and if the hold has changed, its field, its member and any former member.
function holds.decide(context, order, stored, arguments, first, last)
  local hold, answers = stored and decode(stored), {}
  local former = hold and member(order, hold) or nil
  for at = first, last, 3 do
    local call, lifetime, cart = arguments[at], tonumber(arguments[at + 1]), arguments[at + 2]
    if hold then
      answers[#answers + 1] = answer(context, hold, call, lifetime, cart)
    else
      local reply, new = answer_new(context, call, lifetime, cart)
      answers[#answers + 1], hold = reply, new
    end
  end
  if not hold or encode(hold) == stored then
    return answers
  end
  return answers, encode(hold), member(order, hold), former
end

return holds
