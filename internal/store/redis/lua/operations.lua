-- The reads and the small writes. ARGV[1] names one, and the rest are its arguments.
local operations = {}

function operations.time()
  return clock
end

function operations.remembered(digest)
  return remembered(split(digest)) or 0
end

function operations.forget(digest)
  return forget(digest) and 1 or 0
end

function operations.queues()
  local names = {}
  for _, q in ipairs(queues()) do
    if countOf(q, PENDING) + countOf(q, DEAD) + countOf(q, DELIVERED) > 0 then
      names[#names + 1] = q.name
    end
  end
  return names
end

-- merge returns the first members of two lists that are in order. A member starts with the number that it
-- is sorted by, and ends with its sequence number, which may be the same. The sign is -1 for newest first.
local function merge(a, b, most, sign)
  local merged, i, j = {}, 1, 1
  while #merged < most and (a[i] or b[j]) do
    local lead = not b[j] and -1 or not a[i] and 1 or sign * (numberOf(a[i]) - numberOf(b[j]))
    if lead < 0 or lead == 0 and numberOf(a[i]) < numberOf(sub(b[j], -8)) then
      merged[#merged + 1], i = a[i], i + 1
    else
      merged[#merged + 1], j = b[j], j + 1
    end
  end
  return merged
end

function operations.backlog(name)
  local q = queueNamed(name)
  local totals, lists = totalsOf(q), listsOf(q, PENDING)
  local oldest = merge(range(lists.arrived, '-', '+', 1), range(lists.since, '-', '+', 1), 1, 1)[1]
  return {
    countOf(q, PENDING), call('HLEN', q.leases.key), countOf(q, DEAD), countOf(q, DELIVERED),
    totals[PENDING], totals[DEAD], totals[DELIVERED], numberOf(oldest or ZERO), get(q.meta, 'settings') or '',
  }
end

function operations.list(name, state, order, from, to, most)
  local q = queueNamed(name)
  local lists = listsOf(q, tonumber(state))
  local function read(list)
    return order == 'newest' and call('ZRANGE', list.key, to, from, 'BYLEX', 'REV', 'LIMIT', '0', most) or range(list, from, to, tonumber(most))
  end
  local seqs = merge(read(lists.arrived), read(order == 'longest' and lists.since or lists.entered), tonumber(most), order == 'newest' and -1 or 1)
  for i = 1, #seqs do
    seqs[i] = sub(seqs[i], -8)
  end
  preload(q.deliveries, seqs)
  preload(summaries, seqs)
  local page = {}
  for _, seq in ipairs(seqs) do
    local d = deliveryOf(q, seq)
    if d then
      describe(page, q, d)
    end
  end
  return page
end

function operations.get(seq)
  return seq and describeEvent(seq) or {}
end

function operations.find(digest)
  return operations.get(seqOf(digest))
end

local function preloadEvents(seqs)
  preload(summaries, seqs)
  for _, q in ipairs(queues()) do
    preload(q.deliveries, seqs)
  end
end

-- lookUp returns what find and remembered do, for each digest.
function operations.lookUp(...)
  local digests, seqs, page = {...}, {}, {}
  preload(keys, digests)
  for _, digest in ipairs(digests) do
    seqs[#seqs + 1] = get(keys, digest) or nil
  end
  preloadEvents(seqs)
  for i, digest in ipairs(digests) do
    page[2 * i - 1], page[2 * i] = operations.find(digest), operations.remembered(digest)
  end
  return page
end

-- after returns where to go on from, which is zero at the end, and then the next events. Every event
-- is in some queue's list of some state.
function operations.after(seq, most)
  local seqs, seen = {}, {}
  most = tonumber(most)
  for _, q in ipairs(queues()) do
    for state = PENDING, DELIVERED do
      for _, list in ipairs({listsOf(q, state).arrived, listsOf(q, state).entered}) do
        local unseen = {}
        for _, member in ipairs(range(list, '(' .. seq, '+', most)) do
          unseen[#unseen + 1], seen[member] = not seen[member] and member or nil, true
        end
        seqs = merge(seqs, unseen, most, 1)
      end
    end
  end
  preloadEvents(seqs)
  local page = {numberOf(seqs[most] or ZERO)}
  for i = 1, #seqs do
    local entries = describeEvent(seqs[i])
    page[#page + 1] = entries[1] and entries
  end
  return page
end

-- ids returns the next shard's number, and then the head and the members of each shard that it has read.
function operations.ids(from, most)
  local page, found, shard = {0}, 0, tonumber(from)
  local last, unexpired = math.min(shard + 2048, 65536), '(' .. time[1]
  most = tonumber(most)
  while shard < last and found < most do
    local head = pack('>I2', shard)
    local members = call('ZRANGEBYSCORE', shardPrefix .. head, unexpired, '+inf', 'WITHSCORES')
    if members[1] then
      local n = #page
      page[n + 1], page[n + 2], found = head, members, found + #members / 2
    end
    shard = shard + 1
  end
  page[1] = shard
  return page
end

-- locate returns nothing if the event is gone. Otherwise it returns the event's value in `summaries`,
-- and then the request if that is small.
function operations.locate(seq, smallRequest)
  local event = get(summaries, seq)
  if not event then
    return {}
  end
  local digest, size, upload = locationOf(event)
  return {event, upload == ZERO and size <= tonumber(smallRequest) and (call('GET', base .. 'r:' .. digest) or '') or nil}
end

-- requests answers for the first events, until it has about mostBytes. An answer is the request if that is
-- small, 1 if it is not, and 0 if the event is gone.
function operations.requests(smallRequest, mostBytes, ...)
  local page, room = {}, tonumber(mostBytes)
  for i, seq in ipairs({...}) do
    local located = operations.locate(seq, smallRequest)
    page[i], room = located[2] or #located, room - #(located[2] or '')
    if room <= 0 then
      break
    end
  end
  return page
end

-- piece returns a chunk, or with no position a request that is in one piece.
function operations.piece(key, position)
  return position and call('HGET', key, position) or not position and call('GET', key) or ''
end

function operations.discard(upload)
  discardUpload(upload)
  return 0
end

-- Restored ids add data, so their first write must be one that a full Redis refuses.
if ARGV[1] == 'remember' then
  for at = 1, #ARGV[2], 24 do
    local head, tail, expiry = unpackFrom('>c2c14d', ARGV[2], at)
    if expiry > seconds then
      rememberIn(shardPrefix .. head, tail, expiry - seconds - 1)
    end
  end
  return 0
end

requireMaster()
return operations[ARGV[1]](unpack(ARGV, 2))
