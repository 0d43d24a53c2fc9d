#!lua flags=allow-oom
-- The short way to acknowledge an entry: no later commit has touched any of its profiles.
-- KEYS: outbox, untouched.  ARGV: the entry's name, and its revision
if redis.call('SREM', KEYS[2], ARGV[2]) == 0 then return false end
redis.call('HDEL', KEYS[1], ARGV[1])
return true
