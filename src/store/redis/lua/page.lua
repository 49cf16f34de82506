-- Returns some keys in the order of their bytes, and their values.
-- KEYS: index, values. ARGV: the lower bound as ZRANGE takes it, the most keys.

local keys = redis.call('ZRANGE', KEYS[1], ARGV[1], '+', 'BYLEX', 'LIMIT', 0, ARGV[2])
return { keys, #keys > 0 and redis.call('HMGET', KEYS[2], unpack(keys)) or {} }
