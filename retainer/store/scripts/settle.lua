#!lua flags=allow-oom
-- Clears a delivered outbox entry, unless a profile whose score was sent has changed since.
-- KEYS: outbox, then the profiles.  ARGV: the entry's name, the revisions sent (8 bytes each)
-- Returns the positions of the profiles that changed.
local changed, absent = {}, string.rep('\0', 8)
for i = 1, #KEYS - 1 do
  local stored = redis.call('GETRANGE', KEYS[1 + i], 8, 15)
  if stored == '' then stored = absent end
  if stored ~= string.sub(ARGV[2], 8 * i - 7, 8 * i) then changed[#changed + 1] = i - 1 end
end
if #changed == 0 then redis.call('HDEL', KEYS[1], ARGV[1]) end
return changed
