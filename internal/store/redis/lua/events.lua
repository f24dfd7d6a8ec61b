-- An event is its entries in `keys` and `summaries`, its request, and a delivery in some of the queues.
local keys, summaries, uploadsKey = hash(base .. 'keys'), hash(base .. 'summaries'), base .. 'uploads'

-- EVENT is what precedes the sealed summary: the digest, the request's size, and its upload or zero.
local EVENT = '>c16dc8'
-- A reply has three elements for each store.Entry: ENTRY, the value in `summaries` and the stored delivery.
-- ENTRY is the sequence number, the state listed, whether it is blocked, the lease's owner and end, and the queue.
local ENTRY = '>c8BBc16c0'
local NO_LEASE = ZERO .. ZERO

-- locationOf reads EVENT. A value that was cut short is filled up with zeros, so that it stops no script.
local function locationOf(event)
  return unpackFrom(EVENT, #event < 32 and event .. string.rep(ZERO, 4) or event)
end

local allQueues

local function queues()
  if not allQueues then
    allQueues = call('SMEMBERS', base .. 'queues')
    for i, name in ipairs(allQueues) do
      allQueues[i] = queueNamed(name)
      allQueues[i].registered = true
    end
  end
  return allQueues
end

-- register must precede a queue's first delivery, since an event does not say which queues have it.
local function register(q)
  local all = queues()
  if not q.registered then
    call('SADD', base .. 'queues', q.name)
    q.registered, all[#all + 1] = true, q
  end
end

-- seqOf returns the sequence number of the event with this digest, or false. An event whose stored
-- digest was damaged leaves its entry in `keys` behind, so the event itself has the last word.
local function seqOf(digest)
  local seq = get(keys, digest)
  return seq and get(summaries, seq) and seq
end

local function deleteEvent(seq)
  local all = queues()
  for i = 1, #all do
    local d = deliveryOf(all[i], seq)
    if d then
      replace(all[i], seq, d, false)
    end
  end
  local digest, _, upload = locationOf(get(summaries, seq))
  put(keys, digest, false)
  put(summaries, seq, false)
  put(plainKeys, upload == ZERO and base .. 'r:' .. digest or base .. 'c:' .. upload, false)
end

-- describe appends a delivery to entries, and returns them. Any changes must have been reindexed.
local function describe(entries, q, d)
  local lease = d.state == PENDING and get(q.leases, d.seq)
  local blocked = d.state == PENDING and not lease and d.lane and headOf(q, d.lane) ~= d.seq
  local n = #entries
  entries[n + 1] = pack(ENTRY, d.seq, d.state, blocked and 1 or 0, lease or NO_LEASE, q.name)
  entries[n + 2], entries[n + 3] = get(summaries, d.seq) or '', d.stored
  return entries
end

-- describeEvent returns all of an event's deliveries, in no order.
local function describeEvent(seq)
  local entries = {}
  for _, q in ipairs(queues()) do
    local d = deliveryOf(q, seq)
    if d then
      describe(entries, q, d)
    end
  end
  return entries
end

local function forget(digest)
  local head, tail = split(digest)
  local known = remembered(head, tail)
  call('ZREM', shardPrefix .. head, tail)
  return known
end

local function discardUpload(upload)
  if call('ZREM', uploadsKey, upload) == 1 then
    call('DEL', base .. 'c:' .. upload)
  end
end

-- A node that is killed in the middle of an upload leaves chunks that no event will have. A live one
-- writes every few seconds, so those that have lain for a minute are deleted.
local function discardAbandonedUploads()
  for _, upload in ipairs(call('ZRANGEBYSCORE', uploadsKey, '-inf', decimal(seconds - 60), 'LIMIT', '0', '16')) do
    discardUpload(upload)
  end
end

