#!lua
-- Writes one bucket's share of a batch, or nothing. Redis does not roll back, so every check
-- comes before the first write; and the line above makes a full Redis refuse the whole script.
-- KEYS: state, filled, counts, today's counts, outbox, unscored, untouched, suppressions, damaged,
-- volumes, then the profiles
-- ARGV: the plan (JSON), the outbox entry, the new revision, the revisions read (8 bytes each),
-- then for each profile its value, a patch (see profiles/layout.py), or nothing to delete it;
-- and last the fence (JSON), which run_fenced adds
local state, filled, counts, counts_today, outbox, unscored, untouched = unpack(KEYS, 1, 7)
local suppressions, damaged, volumes = unpack(KEYS, 8, 10)
local plan, entry, revision, revisions = cjson.decode(ARGV[1]), ARGV[2], ARGV[3], ARGV[4]
local profiles, fence = #KEYS - 10, cjson.decode(ARGV[#ARGV])

local by_worker = plan.server ~= ''
if by_worker then
  if redis.call('HEXISTS', state, 'begins') == 0 then return {'emptied'} end
  if plan.server ~= redis.call('HGET', state, 'server') then return {'restarted'} end
  for counter, seen in pairs(fence.seen) do
    if (tonumber(redis.call('HGET', state, counter)) or 0) < seen then return {'restarted'} end
  end
end

local offsets = {}
for field, span in pairs(plan.spans) do
  local stored = tonumber(redis.call('HGET', state, field))
  if not stored or stored < span[1] then return {'behind'} end
  if stored < span[2] then offsets[field] = span[2] end
end

--#include revisions
local lost, replaced = changed_profiles(11, revisions)
if lost.err then return lost end
if #lost > 0 then return {'raced', lost} end

-- `untouched` holds the revisions of the outbox's entries whose profiles are all as committed.
for _, pending in ipairs(redis.call('SMEMBERS', untouched)) do
  if replaced[pending] then redis.call('SREM', untouched, pending) end
end
if entry ~= '' then redis.call('SADD', untouched, revision) end

local some_unscored = redis.call('EXISTS', unscored) == 1
local some_damaged = redis.call('EXISTS', damaged) == 1
for i = 1, profiles do
  local key, value = KEYS[10 + i], ARGV[4 + i]
  if value == '' then
    redis.call('DEL', key)
  elseif string.byte(value) ~= 0 then
    redis.call('SET', key, value)
  else
    local following, at, piece = 2
    while following <= #value do
      at, piece, following = struct.unpack('<I4I4c0', value, following)
      redis.call('SETRANGE', key, at, piece)
    end
  end
  if some_unscored then redis.call('SREM', unscored, key) end
  if some_damaged and redis.call('HEXISTS', damaged, key) == 1
      and redis.call('GETRANGE', key, 3, 3) ~= '\1' then  -- repaired or erased
    redis.call('HDEL', damaged, key)
  end
end
for _, suppression in ipairs(plan.suppressions) do
  local id, text = unpack(suppression)
  if text == '' then
    redis.call('HDEL', suppressions, id)
  else
    redis.call('HSET', suppressions, id, text)
  end
end
for _, i in ipairs(plan.unscored) do redis.call('SADD', unscored, KEYS[11 + i]) end
for field, count in pairs(plan.filled) do redis.call('HINCRBY', filled, field, count) end
for field, count in pairs(plan.volumes) do redis.call('HINCRBY', volumes, field, count) end
for field, count in pairs(plan.counts) do
  redis.call('HINCRBY', counts, field, count)
  redis.call('HINCRBY', counts_today, field, count)
end
redis.call('EXPIRE', counts_today, 3 * 86400, 'NX')
if entry ~= '' then redis.call('HSET', outbox, plan.entry_name, entry) end
for field, offset in pairs(offsets) do redis.call('HSET', state, field, offset) end
if by_worker then redis.call('HSET', state, 'alerts_known_ms', plan.now_ms) end
return {'written', redis.call('HINCRBY', state, fence.counter, 1)}
