#!lua flags=no-writes
-- The eviction policy of the server that holds KEYS[1]. Hosted Redis often forbids CONFIG GET.
return string.match(redis.call('INFO', 'memory'), 'maxmemory_policy:([%w-]+)')
