-- Registers writers, or renews those that the ledger has. Neither shortens an entry's life.
-- KEYS: ledger, its expiry. ARGV: `register` or `renew`, milliseconds, writers.

local time = redis.call('TIME')
local expiry = string.format('%.0f', time[1] * 1000 + math.ceil(time[2] / 1000) + ARGV[2])
for at = 3, #ARGV do
  if ARGV[1] == 'register' or redis.call('HGET', KEYS[1], ARGV[at]) then
    redis.call('ZADD', KEYS[2], 'GT', expiry, ARGV[at])
    redis.call('HSETNX', KEYS[1], ARGV[at], '0')
  end
end
