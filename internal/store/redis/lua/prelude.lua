-- Every script about a gate starts with this, after version.lua and a line that sets FORMAT and MIGRATES.
-- All of a gate's keys share one prefix, with a hash tag. Only the ids have a TTL, so
-- a volatile-* eviction policy can take nothing else. deliveries.lua lists the keys of each queue, and
-- journal.lua those of the history.
--
--   format          the format version
--   i:<2 bytes>     remembered ids: the rest of the digest, scored by expiry in seconds
--   claims          inline leases: the same rest of the digest -> CLAIM
--   sequence        the last sequence number
--   keys            digest -> sequence number
--   summaries       sequence number -> where the request is, and the summary
--   r:<digest>      a request in one piece
--   c:<upload>      a request in chunks: position -> bytes; upload.lua explains its field `listed`
--   uploads         the chunked requests that no event has yet, scored by their last write
--   queues          the name of every queue that has had a delivery
--
-- KEYS[1] is `format`. KEYS[2] never exists: with a declared key missing, Redis Cluster runs no
-- script while the slot is moving, so none sees half of a gate.
--
-- Scripts do not roll back, and Redis checks maxmemory only at a script's first write. So what
-- adds data must begin with a write that a full Redis refuses, and what drains with a delete.
local call = redis.call
local base = string.sub(KEYS[1], 1, -7)

-- While a gate is migrated its format is neither version, so that nodes of both keep away from it.
local MIGRATING = '2 (migrating)'
local format = call('GET', KEYS[1])
if not format then
  format = FORMAT
  call('SET', KEYS[1], FORMAT)
elseif format == '1' or format == MIGRATING then
  if not MIGRATES then
    return redis.error_reply('MIGRATE the gate is in format 1')
  end
elseif format ~= FORMAT then
  return redis.error_reply('FORMAT version ' .. format .. ' was written by a newer Webhook Gate; upgrade this one')
end

-- Times are Unix microseconds.
local time = call('TIME')
local seconds = tonumber(time[1])
local clock = seconds * 1000000 + tonumber(time[2])

-- Redis is slow to turn a Lua number into an argument, and a batch repeats the same few.
local decimals = {}
local function decimal(n)
  local text = decimals[n]
  if not text then
    text = string.format('%.0f', n)
    decimals[n] = text
  end
  return text
end

-- A key for each id would cost several times the id's own size. So ids are spread over 65,536
-- sorted sets, the shards, each small enough for Redis to keep in its compact encoding.
local shardPrefix = base .. 'i:'

-- split parts a digest into the head that chooses its shard and the tail that is stored.
local function split(digest)
  return string.sub(digest, 1, 2), string.sub(digest, 3)
end

-- remembered returns the id's expiry, or nil.
local function remembered(head, tail)
  local expiry = call('ZSCORE', shardPrefix .. head, tail)
  expiry = expiry and tonumber(expiry)
  return expiry and expiry > seconds and expiry or nil
end

-- rememberIn keeps an id for at least lifetime seconds, and never shortens its life. Members of a set
-- do not expire by themselves, so the shard has a TTL that outlasts them all, and expired ones are
-- removed when it is written to. The TTL is set with a margin, and the shard is pruned only when
-- its TTL is outside that margin, which spares most writes both commands.
local function rememberIn(key, tail, lifetime)
  local margin, expiry = 2 + lifetime / 16, seconds + lifetime + 1
  call('ZADD', key, 'GT', decimals[expiry] or decimal(expiry), tail)
  local ttl = call('TTL', key)
  local short = ttl <= lifetime + 1
  if short then
    call('EXPIRE', key, decimal(lifetime + margin))
  end
  if ttl >= 0 and (short or ttl > lifetime + margin + 1) then
    call('ZREMRANGEBYSCORE', key, '-inf', time[1])
  end
end

-- Leases share one hash, so that one command reads or writes those of a whole batch. CLAIM is a lease's
-- owner and end. One that has run out counts for nothing, and ids.lua deletes it in time.
local claimsKey, CLAIM = base .. 'claims', '>c8d'

local function isLive(claim)
  return claim and #claim >= 16 and struct.unpack('>d', claim, 9) > clock
end

-- escapeMemoryLimit lets the rest of a script write to a full Redis, by making its first write a
-- DEL of the key that never exists. It is for scripts that drain the queue or that operators run.
local function escapeMemoryLimit()
  call('DEL', KEYS[2])
end

-- requireMaster fails on a replica, and is for scripts that may write nothing. After a failover behind
-- one address, the READONLY error is what makes the client drop its connection to the old master.
-- Other reasons to refuse a write do not stop a read. It also has the effect of escapeMemoryLimit.
local function requireMaster()
  local reply = redis.pcall('DEL', KEYS[2])
  if type(reply) == 'table' and string.find(reply.err, 'READONLY') then
    escapeMemoryLimit()
  end
end
