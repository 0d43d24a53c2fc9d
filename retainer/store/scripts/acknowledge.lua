#!lua flags=allow-oom
-- Clears a delivered outbox entry, unless a profile whose score was sent has changed since.
-- KEYS: outbox, untouched, then the profiles
-- ARGV: the entry's name, its revision, the revisions sent (8 bytes each)
-- Returns the positions of the profiles that changed.
--#include revisions
local changed = changed_profiles(3, ARGV[3])
if changed.err then return changed end
if #changed == 0 then
  redis.call('HDEL', KEYS[1], ARGV[1])
  redis.call('SREM', KEYS[2], ARGV[2])
end
return changed
