#!lua flags=no-writes
-- For subscribers whose key MGET found no string in: their suppressions, and which of the keys
-- hold another type.  KEYS: suppressions, then the profiles.  ARGV: the ids
local mistyped = {}
if redis.call('EXISTS', unpack(KEYS, 2)) > 0 then
  for i = 2, #KEYS do
    local kind = redis.call('TYPE', KEYS[i]).ok
    if kind ~= 'none' and kind ~= 'string' then mistyped[#mistyped + 1] = i - 2 end
  end
end
return {redis.call('HMGET', KEYS[1], unpack(ARGV)), mistyped}
