-- Deletes a name's keys in one part, and a page of its request records. Returns the cursor of the next page, or 0.
-- KEYS: requests, then the keys to delete. ARGV: the start of the name's fields in requests, a cursor.

-- The server frees a large key in the background.
redis.call('UNLINK', unpack(KEYS, 2))
local page = redis.call('HSCAN', KEYS[1], ARGV[2], 'COUNT', 1000)
for at = 1, #page[2], 2 do
  local field = page[2][at]
  if string.sub(field, 1, #ARGV[1]) == ARGV[1] then
    redis.call('HDEL', KEYS[1], field)
  end
end
return page[1]
