#!lua
-- Adds to a rule's firings of today, and returns them by day; or nothing if the rule is held.
-- KEYS: state, the rule's firings.  ARGV: its field in state, the epoch, today, how many are new
if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 1 then return {} end
if redis.call('HGET', KEYS[2], 'epoch') ~= ARGV[2] then
  redis.call('DEL', KEYS[2])
  redis.call('HSET', KEYS[2], 'epoch', ARGV[2])
end
redis.call('HINCRBY', KEYS[2], ARGV[3], ARGV[4])
redis.call('EXPIRE', KEYS[2], 60 * 86400)
return redis.call('HGETALL', KEYS[2])
