-- Returns every name, each followed by its record.
-- KEYS: names.

return redis.call('HGETALL', KEYS[1])
