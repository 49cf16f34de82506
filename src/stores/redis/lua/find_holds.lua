-- Returns the time, whether the name has any hold, some order ids and their holds.
-- KEYS: holds, their sorted set. ARGV: `order` and its id; or `held` or `due`, a member to start after, and a limit.

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local orders = { ARGV[2] }
if ARGV[1] ~= 'order' then
  local last = ARGV[1] == 'due' and string.format('(held:%015.0f', now + 1) or '(held;'
  orders = redis.call('ZRANGE', KEYS[2], '(' .. ARGV[2], last, 'BYLEX', 'LIMIT', 0, ARGV[3])
  for at, member in ipairs(orders) do
    orders[at] = string.match(member, '^held:%d+:(.*)$')
  end
end
local found = #orders > 0 and redis.call('HMGET', KEYS[1], unpack(orders)) or {}
return { string.format('%.0f', now), redis.call('TYPE', KEYS[1]).ok == 'none' and 0 or 1, orders, found }
