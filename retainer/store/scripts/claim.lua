#!lua
-- Decides claims on quotas, in order. A quota is a sorted set of holders, scored by day.
-- KEYS: each claim's quotas in turn.  ARGV: the claims (JSON; see schemas/quotas.py)
local answers, first = {}, 0
for n, claim in ipairs(cjson.decode(ARGV[1])) do
  local holder, day, quotas = unpack(claim)
  answers[n] = ''
  for i, quota in ipairs(quotas) do
    local key, _, limit, days, refusal = KEYS[first + i], unpack(quota)
    redis.call('ZREMRANGEBYSCORE', key, '-inf', day - days)
    if not redis.call('ZSCORE', key, holder) and redis.call('ZCARD', key) >= limit then
      answers[n] = refusal
      break
    end
  end
  if answers[n] == '' then
    for i, quota in ipairs(quotas) do
      redis.call('ZADD', KEYS[first + i], 'GT', day, holder)
      redis.call('EXPIRE', KEYS[first + i], (quota[3] + 1) * 86400)
    end
  end
  first = first + #quotas
end
return answers
