#!lua flags=allow-oom
-- Clears a delivered outbox entry, unless a profile whose score was sent has changed since.
-- KEYS: outbox, untouched, then the profiles
-- ARGV: the entry's name, its revision, the revisions sent (8 bytes each)
-- Returns the positions of the profiles that changed.
local changed, absent = {}, string.rep('\0', 8)
for i = 1, #KEYS - 2 do
  local stored = redis.pcall('GETRANGE', KEYS[2 + i], 8, 15)  -- a key of another type has changed
  if stored.err and not string.find(stored.err, 'WRONGTYPE') then return stored end
  if stored == '' then stored = absent end
  if stored ~= string.sub(ARGV[3], 8 * i - 7, 8 * i) then changed[#changed + 1] = i - 1 end
end
if #changed == 0 then
  redis.call('HDEL', KEYS[1], ARGV[1])
  redis.call('SREM', KEYS[2], ARGV[2])
end
return changed
