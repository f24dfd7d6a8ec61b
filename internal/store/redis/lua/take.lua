-- Ends exchange.lua with a store.Take, whose comment gives the order and the limits.
local owner, most, maxLeases, share, interval, slack = unpackFrom(TAKE, ARGV[2], takeAt)
local afterNow = bytesOf(now + 1)

-- Lua compares strings by the server's locale, so sequence numbers are compared as numbers.
local function earlier(a, b)
  return numberOf(a) < numberOf(b)
end

-- A caller keeps its token only after a failed call, so the leases that it has were in a reply that
-- never arrived. They are handed out again.
local taken, expired, leaseCount, leasesByGroup = {}, {}, 0, {}
for seq, lease in pairs(leases) do
  if lease then
    local leaseOwner, ends, id = unpackFrom(LEASE, lease)
    leaseCount, leasesByGroup[id] = leaseCount + 1, (leasesByGroup[id] or 0) + 1
    if leaseOwner == owner then
      renew(seq, owner)
      taken[#taken + 1] = seq
    elseif ends < now then
      expired[#expired + 1] = seq
    end
  end
end
table.sort(taken, earlier)
table.sort(expired, earlier)

local function forgetThrottles()
  for _, member in ipairs(range(q.idle, '-', '(' .. afterNow, MOST_ARGUMENTS)) do
    local g = groupOf(q, sub(member, 9))
    g.delay, g.probing, q.changedGroups[g.id] = 0, 0, true
  end
end

local function mayLease(g)
  local held = leasesByGroup[g.id] or 0
  return held == 0 or g.probing == 0 and (share == 0 or held + 1 <= share * (maxLeases - leaseCount - 1))
end

-- nextDue returns the group's next member of `ready` that is due, reading a batch at a time.
local function nextDue(g, batch)
  if not g.due or g.at == #g.due and g.at == batch then
    g.due, g.at = range(q.ready, g.due and '(' .. g.due[g.at] or '[' .. g.id, '(' .. g.id .. afterNow, batch), 0
  end
  g.at = g.at + 1
  return g.due[g.at]
end

-- leaseInTurns returns the time of the next lease if the interval stopped it.
local function leaseInTurns(room)
  local totals = totalsOf(q)
  -- Only a group that has a lease can be passed over, which bounds how many must be looked at.
  local visiting = range(q.turns, '-', '(' .. afterNow, room + leaseCount)
  for i = 1, #visiting do
    visiting[i] = sub(visiting[i], 9)
  end
  preload(q.groups, visiting)
  local batch = math.ceil(room / math.max(#visiting, 1))
  while #visiting > 0 do
    local again = {}
    for _, id in ipairs(visiting) do
      local g = groupOf(q, id)
      local member = mayLease(g) and nextDue(g, batch)
      if member then
        if interval > 0 then
          if totals.nextLease > now then
            return totals.nextLease
          end
          totals.nextLease, q.totalsChanged = (now - totals.nextLease > slack and now or totals.nextLease) + interval, true
        end
        local seq = sub(member, 17)
        put(q.ready, member, false)
        put(q.leases, seq, owner .. leaseEnd .. id)
        g.served, q.changedGroups[id] = now, true
        leaseCount, leasesByGroup[id], room = leaseCount + 1, (leasesByGroup[id] or 0) + 1, room - 1
        taken[#taken + 1], again[#again + 1] = seq, id
        if room == 0 then
          return nil
        end
      end
    end
    visiting = again
  end
end

local nextTime
if agreed then
  forgetThrottles()
  -- The time of the next lease may have been set under an earlier configuration with a lower rate.
  if interval > 0 and totalsOf(q).nextLease > now + interval then
    q.totals.nextLease, q.totalsChanged = now + interval, true
  end
  local room = math.min(most - #taken, maxLeases - leaseCount)
  nextTime = room > 0 and leaseInTurns(room)
end
reindex()
if agreed and not nextTime then
  local turn = range(q.turns, '[' .. afterNow, '+', 1)[1]
  nextTime = turn and numberOf(turn)
end

-- describeLeased returns the entries of leased deliveries, and for each a digit that says whether its group
-- is probing. A delivery or its event can be missing only if Redis evicted it or someone deleted it.
-- Nothing is left to deliver, so the lease just ends.
local function describeLeased(seqs)
  preload(q.deliveries, seqs)
  preload(summaries, seqs)
  local entries, probing, n = {}, {}, 0
  for i = 1, #seqs do
    local seq = seqs[i]
    local stored, event, lease = q.deliveries.known[seq], summaries.known[seq], leases[seq]
    if stored and event then
      entries[n + 1], entries[n + 2], entries[n + 3], n = pack(ENTRY, seq, PENDING, 0, lease, q.name), event, stored, n + 3
      probing[n / 3] = groupOf(q, sub(lease, 17)).probing == 1 and '1' or '0'
    elseif stored then
      replace(q, seq, deliveryOf(q, seq), false)
      reindex()
    else
      call('HDEL', q.leases.key, seq)
    end
  end
  return entries, table.concat(probing)
end

-- requestsOf returns the entries' requests, or none if they have more than requestBytes together. Lua
-- reads every byte of a string that it is handed, so then it is cheaper that the caller fetches them.
local function requestsOf(entries)
  local requestKeys, room = {}, requestBytes
  for i = 2, #entries, 3 do
    local digest, size = locationOf(entries[i])
    room = room - size
    if not (room >= 0) or #requestKeys == MOST_ARGUMENTS then
      return {}
    end
    requestKeys[#requestKeys + 1] = base .. 'r:' .. digest
  end
  return #requestKeys > 0 and call('MGET', unpack(requestKeys)) or {}
end

reply[4], reply[5] = describeLeased(taken)
reply[6] = requestsOf(reply[4])
reply[7] = describeLeased(expired)
reply[8] = nextTime or 0
reply[9] = countOf(q, PENDING)
if #taken == 0 then
  discardAbandonedUploads()
end
return reply
