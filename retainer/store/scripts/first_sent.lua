#!lua
-- Notes when each file was sent, unless an earlier time is on record. Returns what is on record.
-- KEYS: files.  ARGV: a digest and its JSON [ms, day], for each file
local noted = {}
for i = 1, #ARGV, 2 do
  local stored = redis.call('HGET', KEYS[1], ARGV[i])
  if not stored or cjson.decode(ARGV[i + 1])[1] < cjson.decode(stored)[1] then
    stored = ARGV[i + 1]
    redis.call('HSET', KEYS[1], ARGV[i], stored)
  end
  noted[#noted + 1] = stored
end
return noted
