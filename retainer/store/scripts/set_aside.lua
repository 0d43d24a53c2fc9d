#!lua
-- Moves a damaged value into the `damaged` hash, unless it has changed since it was read.
-- KEYS: the profile, damaged.  ARGV: the value's SHA-1 ('' if it is no string), its replacement
local kind, value = redis.call('TYPE', KEYS[1]).ok
if kind == 'none' then return end
if kind == 'string' then
  value = redis.call('GET', KEYS[1])
  if redis.sha1hex(value) ~= ARGV[1] then return end
else
  value = redis.call('DUMP', KEYS[1])
end
redis.call('HSETNX', KEYS[2], KEYS[1], value)
redis.call('SET', KEYS[1], ARGV[2])
