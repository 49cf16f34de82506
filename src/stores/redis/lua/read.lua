-- Reads fields of several hashes at one instant, and returns them as one list.
-- KEYS: the hashes. ARGV: for each, a count and that many fields.

local FIELDS_PER_COMMAND = 4000
local found, start = {}, 1
for _, key in ipairs(KEYS) do
  local last = start + ARGV[start]
  for first = start + 1, last, FIELDS_PER_COMMAND do
    local upto = math.min(first + FIELDS_PER_COMMAND - 1, last)
    for _, value in ipairs(redis.call('HMGET', key, unpack(ARGV, first, upto))) do
      found[#found + 1] = value
    end
  end
  start = last + 1
end
return found
