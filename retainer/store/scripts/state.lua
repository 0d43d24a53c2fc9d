#!lua flags=no-writes
-- A bucket's state, and what the server that holds it says of itself.
-- KEYS: state
return {
  string.match(redis.call('INFO', 'server'), 'run_id:(%x+)'),
  redis.call('HGETALL', KEYS[1]),
}
