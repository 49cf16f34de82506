-- Records a name unless it is known, and returns its record.
-- KEYS: names. ARGV: name, record.

redis.call('HSETNX', KEYS[1], ARGV[1], ARGV[2])
return redis.call('HGET', KEYS[1], ARGV[1])
