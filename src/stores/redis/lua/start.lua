-- Returns the stored format's version and the server's memory settings, where it may read them.
-- KEYS: format. ARGV: the version to write if there is none, or nothing.

if ARGV[1] and not redis.call('GET', KEYS[1]) then
  redis.call('SET', KEYS[1], ARGV[1])
end
local memory = redis.pcall('INFO', 'memory')
return { redis.call('GET', KEYS[1]), type(memory) == 'string' and memory or '' }
