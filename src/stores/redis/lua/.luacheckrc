std = 'lua51'
read_globals = { 'ARGV', 'KEYS', 'cjson', 'redis' }
