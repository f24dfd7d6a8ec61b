-- Stores a batch of events. ARGV holds three values for each: the conditions and placements, the value
-- for `summaries`, and the request unless it is in chunks. The reply is the time and then an answer
-- for each, which is the sequence number or else a list that starts with the reason.
--
-- INSERTION is the digest, the number of chunks, whether a remembered id is no obstacle, the sequence
-- number wanted or zero, the event to be replaced, and how many of REPLACED and then of PLACEMENT follow.
local INSERTION = '>c16I4Bdc8I4I4'
-- REPLACED is a queue and a version.
local REPLACED = '>I4c0c8'
-- PLACEMENT is a queue, the stored delivery and a store.Limit.
local PLACEMENT = '>I4c0I4c0ddd'
local EXISTS, REMEMBERED, CLAIMED, FULL, NOT_UPLOADED = 2, 3, 4, 5, 6

-- This write is refused by a full Redis. It also gives WAIT something to wait for when every
-- event is a duplicate of one whose own wait may have failed.
local sequence = hash(base .. 'sequence')
call('HINCRBY', sequence.key, 'inserts', '1')
local last = numberOf(get(sequence, 'last') or ZERO)

local digests, tails = {}, {}
for n = 1, #ARGV / 3 do
  digests[n] = sub(ARGV[3 * n - 2], 1, 16)
  tails[n] = sub(digests[n], 3)
end
preload(keys, digests)
local claimed = call('HMGET', claimsKey, unpack(tails))

-- isUnchanged reports whether versions, by queue, are exactly those of an event's deliveries.
local function isUnchanged(seq, versions, count)
  for _, q in ipairs(queues()) do
    local d = deliveryOf(q, seq)
    if d and (versions[q.name] ~= versionOf(d) or d.state == PENDING) then
      return false
    end
    count = count - (d and 1 or 0)
  end
  return count == 0
end

local function insert(n, packed, event, request)
  local digest, chunks, evenIfRemembered, wanted, replaced, replacedCount, placementCount, at = unpackFrom(INSERTION, packed)
  local versions = replacedCount > 0 and {}
  for _ = 1, replacedCount do
    local name, version
    name, version, at = unpackFrom(REPLACED, packed, at)
    versions[name] = version
  end
  local existing, isRemembered = seqOf(digest), remembered(sub(digest, 1, 2), tails[n])
  if existing and not (existing == replaced and isUnchanged(existing, versions, replacedCount)) then
    reindex()
    return {EXISTS, describeEvent(existing), isRemembered and 1 or 0}
  elseif isRemembered and evenIfRemembered == 0 then
    return {REMEMBERED}
  elseif claimed[n] and isLive(claimed[n]) then
    return {CLAIMED}
  end

  local number = wanted > 0 and wanted or math.max(last + 1, clock)
  while number <= last and get(summaries, bytesOf(number)) do
    number = number + 1
  end
  local seq, placed, full = bytesOf(number), {}, false
  for i = 1, 2 * placementCount, 2 do
    local name, stored, mostBytes, mostInGroup, mostUndelivered
    name, stored, mostBytes, mostInGroup, mostUndelivered, at = unpackFrom(PLACEMENT, packed, at)
    local q, d = queueNamed(name), parse(seq, stored)
    placed[i], placed[i + 1] = q, d
    full = full or not fits(q, existing and deliveryOf(q, existing), d, mostBytes, mostInGroup, mostUndelivered)
  end
  if full then
    local usage = {}
    for i = 1, #placed, 2 do
      usage[#usage + 1] = usageOf(placed[i], placed[i + 1])
    end
    return {FULL, usage}
  end
  if chunks > 0 then
    local _, _, upload = locationOf(event)
    -- upload.lua adds one field to the chunks.
    if call('HLEN', base .. 'c:' .. upload) ~= chunks + 1 then
      return {NOT_UPLOADED}
    end
    call('ZREM', uploadsKey, upload)
  end

  if existing then
    deleteEvent(existing)
  end
  last = math.max(last, number)
  put(keys, digest, seq)
  put(summaries, seq, event)
  if chunks == 0 then
    put(plainKeys, base .. 'r:' .. digest, request)
  end
  for i = 1, #placed, 2 do
    register(placed[i])
    replace(placed[i], seq, false, placed[i + 1])
  end
  return number
end

local replies = {clock}
for n = 1, #digests do
  replies[n + 1] = insert(n, ARGV[3 * n - 2], ARGV[3 * n - 1], ARGV[3 * n])
end
put(sequence, 'last', bytesOf(last))
reindex()
return replies
