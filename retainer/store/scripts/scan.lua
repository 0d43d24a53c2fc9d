#!lua flags=no-writes
-- One page of a bucket's profiles. As a script it runs on the cluster node that holds them.
-- KEYS: the profiles' pattern, and a second key of that bucket that never exists. While a slot
-- migrates, neither node has all its keys, and both refuse a command with two keys and one missing.
-- ARGV: cursor, count
return redis.call('SCAN', ARGV[1], 'MATCH', KEYS[1], 'COUNT', ARGV[2])
