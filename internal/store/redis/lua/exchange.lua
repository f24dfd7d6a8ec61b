-- Makes a store.Exchange. ARGV holds the queue, EXCHANGE, the new settings if any, and then the
-- packed steps, throttles and renewals. Last come the sequence numbers of the steps, which are needed first.
--
-- EXCHANGE is the time, the settings' version, the end of leases, and how many bytes of requests may
-- come with the leases. If there is a take, TAKE follows, with the fields of store.Take.
local EXCHANGE, TAKE = '>dc8c8d', '>c8ddddd'
-- STEP is the version, the owner, IfExpired, KeepLease, Forget, the seconds to remember, a store.Limit, and
-- the new stored delivery if any.
local STEP = '>c8c8BBBddddI4c0'
local THROTTLE, RENEWAL = '>c8dB', '>c8c8'
local APPLIED, GONE, CHANGED, NO_ROOM = 1, 2, 3, 4
local ON, OFF = 1, 2

escapeMemoryLimit()

local q = queueNamed(ARGV[1])
local now, knownVersion, leaseEnd, requestBytes, takeAt = unpackFrom(EXCHANGE, ARGV[2])

preload(q.meta, {'totals', 'settings'})
local settings = get(q.meta, 'settings')
local agreed = knownVersion == (settings and versionAt(settings, 1) or ZERO)
if agreed and ARGV[3] ~= '' then
  put(q.meta, 'settings', ARGV[3])
end

-- There are no more leases than attempts under way, so all are read.
local leases, storedLeases = q.leases.known, call('HGETALL', q.leases.key)
for i = 1, #storedLeases, 2 do
  leases[storedLeases[i]] = storedLeases[i + 1]
end

-- others are the gate's other queues, if there are steps.
local others = {}

local function isNeeded(seq)
  for i = 1, #others do
    local d = deliveryOf(others[i], seq)
    if d and d.state ~= FINISHED then
      return true
    end
  end
end

local nextStepAt = 1

local function step(seq)
  local version, owner, ifExpired, keepLease, forgets, lifetime, mostBytes, mostInGroup, mostUndelivered, stored, after =
    unpackFrom(STEP, ARGV[4], nextStepAt)
  nextStepAt = after
  local event, old, lease = get(summaries, seq), deliveryOf(q, seq), leases[seq] or false
  leases[seq] = lease
  if not event or not old and (version ~= ZERO or owner ~= ZERO) then
    return GONE
  elseif old then
    local current = versionOf(old)
    if current ~= version and stored ~= '' and current == versionAt(stored, PLACE_SIZE + 1) then
      return APPLIED
    elseif current ~= version or owner ~= (lease and sub(lease, 1, 8) or ZERO) or ifExpired == 1 and not (lease and numberOf(lease, 9) < now) then
      reindex()
      return describe({CHANGED}, q, old)
    end
  end
  local endsEvent = (stored == '' or string.byte(stored) == FINISHED) and not isNeeded(seq)
  local new = not endsEvent and stored ~= '' and parse(seq, stored)
  if new and not fits(q, old, new, mostBytes, mostInGroup, mostUndelivered) then
    return {NO_ROOM, usageOf(q, new)}
  end

  if lifetime > 0 then
    rememberIn(shardPrefix .. sub(event, 1, 2), sub(event, 3, 16), lifetime)
  end
  if forgets == 1 then
    forget(sub(event, 1, 16))
  end
  if endsEvent then
    deleteEvent(seq)
  else
    register(q)
    replace(q, seq, old, new, keepLease == 1)
  end
  return APPLIED
end

local stepped = {}
if ARGV[4] ~= '' then
  local seqs = {}
  for i = 1, #ARGV[7] / 8 do
    seqs[i] = sub(ARGV[7], 8 * i - 7, 8 * i)
  end
  preload(summaries, seqs)
  preload(q.deliveries, seqs)
  for _, other in ipairs(queues()) do
    if other ~= q then
      others[#others + 1] = other
      preload(other.deliveries, seqs)
    end
  end
  for i = 1, #seqs do
    stepped[i] = step(seqs[i])
  end
end

for at = 1, #ARGV[5], struct.size(THROTTLE) do
  local id, delay, probing = unpackFrom(THROTTLE, ARGV[5], at)
  local g = groupOf(q, id)
  g.delay, g.probing = math.max(g.delay, delay), probing == ON and 1 or probing == OFF and 0 or g.probing
  q.changedGroups[id] = true
end

local function renew(seq, owner)
  local lease = leases[seq]
  if lease and sub(lease, 1, 8) == owner and numberOf(lease, 9) < numberOf(leaseEnd) then
    put(q.leases, seq, owner .. leaseEnd .. sub(lease, 17))
  end
end

for at = 1, #ARGV[6], struct.size(RENEWAL) do
  renew(unpackFrom(RENEWAL, ARGV[6], at))
end

reindex()
local reply = {clock, agreed and 0 or {settings or ''}, stepped}
if takeAt > #ARGV[2] then
  return reply
end

