-- One command for many members costs a fraction of many commands, so the scripts about events read
-- and write through the collections below. Writes are kept back until flush, which makes the
-- removals first. So what has been added must be flushed before it is removed.
local pack, unpackFrom, sub = struct.pack, struct.unpack, string.sub

-- MOST_ARGUMENTS keeps a command well within what Lua's unpack can pass.
local MOST_ARGUMENTS = 1000

-- A number in a field or a member is a big-endian double. Those that are not negative sort as their
-- bytes do, so an index has every score at zero and sorts by members made of several numbers.
local ZERO = '\0\0\0\0\0\0\0\0'
local function bytesOf(number)
  return pack('>d', number)
end
local function numberOf(bytes, at)
  return (unpackFrom('>d', bytes, at))
end

local unflushed = {}

-- hash is a Redis hash, with the fields that have been read or written. A missing field is false.
local function hash(key)
  return {key = key, known = {}}
end

-- index is a sorted set that is read in order of member.
local function index(key)
  return {key = key}
end

-- plainKeys holds keys of their own, as if they were the fields of a hash. It is only written.
local plainKeys = {}

-- put writes a field, or with true adds a member. With false, it removes either.
local function put(collection, name, value)
  local list = value and 'added' or 'removed'
  local args, known = collection[list], collection.known
  if not args then
    args = {n = 0}
    collection[list], unflushed[#unflushed + 1] = args, collection
  end
  local count = args.n
  if not value then
    args[count + 1], args.n = name, count + 1
  elseif value == true then
    args[count + 1], args[count + 2], args.n = '0', name, count + 2
  else
    args[count + 1], args[count + 2], args.n = name, value, count + 2
  end
  if known then
    known[name] = value
  end
end

local function get(collection, field)
  local value = collection.known[field]
  if value == nil then
    value = call('HGET', collection.key, field)
    collection.known[field] = value
  end
  return value
end

-- preload reads the fields that get is about to be asked for.
local function preload(collection, fields)
  local known = collection.known
  for from = 1, #fields, MOST_ARGUMENTS do
    local values = call('HMGET', collection.key, unpack(fields, from, math.min(from + MOST_ARGUMENTS - 1, #fields)))
    for i = 1, #values do
      local field = fields[from + i - 1]
      if known[field] == nil then
        known[field] = values[i]
      end
    end
  end
end

-- write makes one command's writes, in as many calls as their number needs.
local function write(command, key, args)
  local count = args and args.n or 0
  for from = 1, count, MOST_ARGUMENTS do
    local to = math.min(from + MOST_ARGUMENTS - 1, count)
    if key then
      call(command, key, unpack(args, from, to))
    else
      call(command, unpack(args, from, to))
    end
  end
end

local function flush()
  for i = 1, #unflushed do
    local collection = unflushed[i]
    local key, added, removed = collection.key, collection.added, collection.removed
    collection.added, collection.removed = nil, nil
    if not key then
      write('DEL', nil, removed)
      write('MSET', nil, added)
    elseif collection.known then
      write('HDEL', key, removed)
      write('HSET', key, added)
    else
      write('ZREM', key, removed)
      write('ZADD', key, added)
    end
  end
  unflushed = {}
end

-- range returns an index's first members between two bounds, as of the last flush.
local function range(collection, from, to, most)
  return call('ZRANGE', collection.key, from, to, 'BYLEX', 'LIMIT', '0', decimal(most))
end

-- firstUnder returns the first member that consists of prefix and then of numbers, or nil.
local function firstUnder(collection, prefix)
  return range(collection, '[' .. prefix, '(' .. prefix .. '\255', 1)[1]
end

