-- Returns some keys in the order of their bytes, and their values.
-- KEYS: index, values. ARGV: the two bounds as ZRANGE takes them, the most keys.

local keys = redis.call('ZRANGE', KEYS[1], ARGV[1], ARGV[2], 'BYLEX', 'LIMIT', 0, ARGV[3])
return { keys, #keys > 0 and redis.call('HMGET', KEYS[2], unpack(keys)) or {} }
