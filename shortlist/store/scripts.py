"""The Lua scripts of the Redis back end. `Backend` says what each does."""

# KEYS: marks, log, today's event ids, yesterday's. ARGV: the entry, then its event ids.
APPEND = """
if redis.call('EXISTS', KEYS[1]) == 0 then return redis.error_reply('LOST log') end
if #ARGV > 1 then
  local known = {}
  local today = redis.call('SMISMEMBER', KEYS[3], unpack(ARGV, 2))
  local yesterday = redis.call('SMISMEMBER', KEYS[4], unpack(ARGV, 2))
  for i = 1, #today do
    if today[i] + yesterday[i] > 0 then table.insert(known, ARGV[i + 1]) end
  end
  if #known > 0 then return known end
  redis.call('SADD', KEYS[3], unpack(ARGV, 2))
  redis.call('EXPIRE', KEYS[3], 90000)
end
redis.call('HSET', KEYS[2], redis.call('HINCRBY', KEYS[1], 'head', 1), ARGV[1])
return {}
"""

# KEYS: marks, log. ARGV: after, limit.
READ = """
local marks = redis.call('HMGET', KEYS[1], 'trimmed', 'head')
if not marks[2] then return redis.error_reply('LOST log') end
local after, entries = math.max(ARGV[1], marks[1]), {}
for position = after + 1, math.min(marks[2], after + ARGV[2]) do
  table.insert(entries, {position, redis.call('HGET', KEYS[2], position)})
end
return entries
"""

# KEYS: marks, log. ARGV: the position. Removes a few entries and returns how many.
TRIM = """
local trimmed = tonumber(redis.call('HGET', KEYS[1], 'trimmed'))
local count = math.max(0, math.min(ARGV[1] - trimmed, 500))
for position = trimmed + 1, trimmed + count do redis.call('HDEL', KEYS[2], position) end
redis.call('HINCRBY', KEYS[1], 'trimmed', count)
return count
"""

# KEYS: marks. ARGV: the position.
MARK = """
local applied = redis.call('HGET', KEYS[1], 'applied')
if applied and tonumber(applied) < tonumber(ARGV[1]) then redis.call('HSET', KEYS[1], 'applied', ARGV[1]) end
"""

READ_HEADER = """
local function header(key)
  local bytes = redis.call('GETRANGE', key, 0, 19)
  if bytes == '' then return 0, 0, 0 end
  return struct.unpack('<i8i8i4', bytes)
end
local found = {}
"""

# KEYS: cells. ARGV: their new values.
SWAP = f"""{READ_HEADER}
for i, key in ipairs(KEYS) do
  local _, revision = header(key)
  if struct.unpack('<i8', ARGV[i], 9) == revision + 1 then
    redis.call('SET', key, ARGV[i])
  else
    table.insert(found, key)
  end
end
return found
"""

# KEYS: cells. ARGV: their tails, the position, and the length from which a tail is long.
EXTEND = f"""{READ_HEADER}
local new, long = tonumber(ARGV[#KEYS + 1]), tonumber(ARGV[#KEYS + 2])
for i, key in ipairs(KEYS) do
  local position, revision, body = header(key)
  if position < new then
    redis.call('SETRANGE', key, 0, struct.pack('<i8i8i4', new, revision + 1, body))
    if redis.call('APPEND', key, ARGV[i]) - 20 - body > long then table.insert(found, key) end
  end
end
return found
"""
