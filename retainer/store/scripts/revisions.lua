-- Put into the scripts that say `--#include revisions`. The offsets are profiles/layout.py's.
-- Returns the positions of the profiles whose revision is not the expected one, and the set of
-- revisions found; or Redis's refusal. A key of another type counts as changed.
local function changed_profiles(first_key, expected)
  local changed, found, absent = {}, {}, string.rep('\0', 8)
  for i = 0, #KEYS - first_key do
    local stored = redis.pcall('GETRANGE', KEYS[first_key + i], 8, 15)
    if stored.err and not string.find(stored.err, 'WRONGTYPE') then return stored end
    if stored == '' then stored = absent end
    if stored ~= string.sub(expected, 8 * i + 1, 8 * i + 8) then changed[#changed + 1] = i end
    found[stored] = true
  end
  return changed, found
end
