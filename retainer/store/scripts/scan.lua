#!lua flags=no-writes
-- One page of keys. As a script it runs on the cluster node that holds KEYS[1].
-- ARGV: cursor, pattern, count
return redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', ARGV[3])
