-- Sees to it that an upload's chunks are deleted unless an event gets them. KEYS are the hash of chunks and
-- `uploads`, and ARGV[1] is the upload.
--
-- Lua reads every byte of a string that it is handed, so a chunk is written by a plain command, and this
-- runs on either side of it. The run before covers a node that dies in between. The run after covers a late
-- chunk, which brings back a hash that has been deleted.
--
-- The field `listed` says that the hash has been put in `uploads`. If it is no longer there, an event has it,
-- and a chunk that the client sent twice must not put it back.
--
-- A full Redis must not refuse this and then accept the chunk, so the first write is a delete.
redis.call('HDEL', KEYS[1], 'absent')
local now = redis.call('TIME')[1]
if redis.call('HSET', KEYS[1], 'listed', '') == 1 then
  redis.call('ZADD', KEYS[2], now, ARGV[1])
else
  redis.call('ZADD', KEYS[2], 'XX', now, ARGV[1])
end
return 0
