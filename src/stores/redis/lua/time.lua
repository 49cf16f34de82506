-- Returns the server's time in milliseconds since 1970.
-- KEYS: any one, which only chooses a Cluster's node.

local time = redis.call('TIME')
return string.format('%.0f', time[1] * 1000 + math.floor(time[2] / 1000))
