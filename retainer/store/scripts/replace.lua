#!lua
-- Sets a field of a hash only if it still holds what the caller read ('' for nothing).
-- KEYS: the hash.  ARGV: field, expected, new
if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
return 1
