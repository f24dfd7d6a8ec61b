-- Runs a batch of claims, commits and releases. ARGV holds one packed value for each of the three kinds, and
-- the width of a shard's key, which comes ready-made because Lua is slow to build a string.
--
-- A claim is the key of the id's shard, the digest's tail, the owner, and the lease in microseconds. A
-- commit is the key, the tail, and the id's lifetime in seconds. A release is the tail and the owner.
-- The reply has two elements for each claim that was not given: its position, and its answer or an error.
local IN_FLIGHT, DONE = 2, 3
-- The field NEXT_SWEEP says when `claims` is next cleared of the leases of nodes that died. Its length keeps Redis
-- from giving the hash the compact encoding, in which each read would go through all the fields.
local NEXT_SWEEP, SWEEP_INTERVAL = 'next sweep', 10000000

local pack, unpackFrom, sub = struct.pack, struct.unpack, string.sub
local claims, commits, releases, keyWidth = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local reply, renewed = {}, nil

local function refuse(position, answer)
  local size = #reply
  reply[size + 1], reply[size + 2] = position, answer
end

-- pendingAmong returns the positions of the claims whose events some queue has yet to deliver. That
-- happens on a gate whose queue was turned off, and makes the copy a duplicate.
local function pendingAmong(shards, tails)
  local digests, pending, queues = {}, {}, nil
  for i = 1, #tails do
    digests[i] = sub(shards[i], -2) .. tails[i]
  end
  for i, seq in ipairs(call('HMGET', base .. 'keys', unpack(digests))) do
    queues = queues or seq and call('SMEMBERS', base .. 'queues')
    for j = 1, seq and #queues or 0 do
      pending[i] = pending[i] or call('ZSCORE', base .. 'arrived:1:' .. queues[j], seq) or call('ZSCORE', base .. 'entered:1:' .. queues[j], seq)
    end
  end
  return pending
end

local function sweep()
  local fields = call('HGETALL', claimsKey)
  for i = 1, #fields, 2 do
    if not isLive(fields[i + 1]) then
      call('HDEL', claimsKey, fields[i])
    end
  end
  call('HSET', claimsKey, NEXT_SWEEP, pack(CLAIM, 'no owner', clock + SWEEP_INTERVAL) .. string.rep(' ', 64))
end

-- Once a script has written anything, Redis lets its later writes pass maxmemory. A full Redis must
-- refuse every new claim, so those are written first.
local written, sweepDue = false, false
if claims ~= '' then
  local layout, at, count = '>c' .. keyWidth .. 'c14c8d', 1, 0
  local shards, tails, leases = {}, {}, {}
  while at < #claims do
    local owner, length
    count = count + 1
    shards[count], tails[count], owner, length, at = unpackFrom(layout, claims, at)
    leases[count] = pack(CLAIM, owner, clock + length)
  end
  local stored = call('HMGET', claimsKey, NEXT_SWEEP, unpack(tails))
  local pending = call('EXISTS', base .. 'keys') == 1 and pendingAmong(shards, tails)
  local new, size, given = {}, 0, {}
  for i = 1, count do
    local tail = tails[i]
    local expiry, held = call('ZSCORE', shards[i], tail), given[tail] and leases[given[tail]] or stored[i + 1]
    if expiry and tonumber(expiry) > seconds or pending and pending[i] then
      refuse(i, DONE)
    elseif not (held and isLive(held)) then
      new[size + 1], new[size + 2], size, given[tail] = tail, leases[i], size + 2, i
    elseif sub(held, 1, 8) ~= sub(leases[i], 1, 8) then
      refuse(i, IN_FLIGHT)
    else
      renewed = renewed or {}
      renewed[tail] = leases[i]
    end
  end
  if size > 0 then
    -- pcall keeps a refusal from failing the commits of events that the receiver already has.
    local result = redis.pcall('HSET', claimsKey, unpack(new))
    written, sweepDue = type(result) == 'number', not isLive(stored[1])
    for _, i in pairs(written and {} or given) do
      refuse(i, result.err)
    end
  end
end

-- A full Redis accepts a delete, and then the writes after it. So the ids of delivered events are
-- recorded, and leases renewed, even when there is no memory for new claims.
if not written and commits == '' then
  requireMaster()
end
local shards, tails, lifetimes = {}, {}, {}
if commits ~= '' then
  local layout, at, count = '>c' .. keyWidth .. 'c14d', 1, 0
  while at < #commits do
    count = count + 1
    shards[count], tails[count], lifetimes[count], at = unpackFrom(layout, commits, at)
  end
  call('HDEL', claimsKey, unpack(tails))
  for i = 1, count do
    rememberIn(shards[i], tails[i], lifetimes[i])
    if renewed then
      renewed[tails[i]] = nil
    end
  end
end
if renewed then
  for tail, lease in pairs(renewed) do
    call('HSET', claimsKey, tail, lease)
  end
end
for at = 1, #releases, 22 do
  local tail, owner = unpackFrom('c14c8', releases, at)
  if sub(call('HGET', claimsKey, tail) or '', 1, 8) == owner then
    call('HDEL', claimsKey, tail)
  end
end
if written and sweepDue then
  sweep()
end
return reply
