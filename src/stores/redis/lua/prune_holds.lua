-- Deletes some holds that have ended, and have been kept for long enough. Returns 1 if more may remain.
-- KEYS: holds, their sorted set.

local LIMIT = 1000
local time = redis.call('TIME')
local last = string.format('(ended:%015.0f', time[1] * 1000 + math.floor(time[2] / 1000))
local members, orders = redis.call('ZRANGE', KEYS[2], '(ended:', last, 'BYLEX', 'LIMIT', 0, LIMIT), {}
for at, member in ipairs(members) do
  orders[at] = string.match(member, '^ended:%d+:(.*)$')
end
if #members > 0 then
  redis.call('HDEL', KEYS[1], unpack(orders))
  redis.call('ZREM', KEYS[2], unpack(members))
end
return #members == LIMIT and 1 or 0
