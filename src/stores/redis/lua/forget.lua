-- Deletes a name's record.
-- KEYS: names. ARGV: the name.

return redis.call('HDEL', KEYS[1], ARGV[1])
