-- Every change to the review queue, each in one step. docs/architecture.md lists the keys.
-- In the keys, a case is a `group`, and the first of some near-copies is their `family`.
-- ARGV: the keys' prefix, the operation, and its arguments as JSON; for some, then the item's key.
local prefix, operation, a = ARGV[1], ARGV[2], cjson.decode(ARGV[3])
local call = redis.call

local function key(kind, name) return prefix .. kind .. (name and ':' .. name or '') end

local function holder(case)
  local ends = call('ZSCORE', key('leases'), case)
  return ends and tonumber(ends) > a.now and call('HGET', key('group', case), 'holder')
end

-- Names hold no spaces.
local function among(names, name) return (' ' .. (names or '') .. ' '):find(' ' .. name .. ' ', 1, true) end

local function unlease(case)
  local user = call('HGET', key('group', case), 'holder')
  if user and call('HGET', key('held'), user) == case then call('HDEL', key('held'), user) end
  call('HDEL', key('group', case), 'holder')
  call('ZREM', key('leases'), case)
end

local function put_back(case)
  unlease(case)
  local priority = call('HGET', key('group', case), 'priority')
  if priority then call('ZADD', key('queue'), priority, case) end
end

local function lease(case)
  call('ZREM', key('queue'), case)
  call('ZADD', key('leases'), a.now + a.lease, case)
  call('HSET', key('group', case), 'holder', a.user)
  call('HSET', key('held'), a.user, case)
  local ids = call('LRANGE', key('members', case), 0, -1)
  for _, id in ipairs(ids) do call('HDEL', key('item', id), 'unseen_by') end
  return ids
end

-- Counts what an item holds among the bytes of those that are `pending` or `closed`, or of neither.
local function weigh(id, state)
  local item, size = key('item', id), 0
  local old, was = unpack(call('HMGET', item, 'bytes', 'weighed'))
  if old then call('HINCRBY', key('bytes'), was, 0 - old) end
  call('HDEL', item, 'bytes', 'weighed')
  if not state then return end
  for _, kind in ipairs({'record', 'text', 'standing'}) do size = size + call('STRLEN', key(kind, id)) end
  call('HSET', item, 'bytes', size, 'weighed', state)
  call('HINCRBY', key('bytes'), state, size)
  return size
end

-- Closed items give up their contents, oldest first, so that they never keep new ones out.
local function evict()
  for _ = 1, 100 do
    local id, closed = unpack(call('ZRANGE', key('closed'), 0, 0, 'WITHSCORES'))
    if not id then return call('HDEL', key('bytes'), 'closed') end
    local over = tonumber(call('HGET', key('bytes'), 'closed') or 0) > a.most_bytes
    if not over and tonumber(closed) + a.retention > a.now then return end
    if call('HGET', key('item', id), 'status') ~= 'pending' then -- an older release may have reopened it
      call('DEL', key('record', id), key('text', id), key('standing', id))
    end
    weigh(id)
    call('ZREM', key('closed'), id)
  end
end

-- An appeal keeps its text until it is answered.
local function keep_waiting(id, since)
  call('PERSIST', key('text', id))
  call('ZADD', key('appeals'), 'NX', since, id)
end

local function open(id, case, deadline)
  call('HSET', key('item', id), 'status', 'pending', 'group', case)
  call('PERSIST', key('item', id))
  call('PERSIST', key('record', id))
  call('RPUSH', key('members', case), id)
  call('ZADD', key('deadlines'), deadline, id)
  if call('HGET', key('item', id), 'kind') == 'appeal' then keep_waiting(id, a.now) end
  call('ZREM', key('closed'), id)
  call('HINCRBY', key('group', case), 'bytes', weigh(id, 'pending'))
end

local function shut(id, status)
  local case = call('HGET', key('item', id), 'group')
  call('HSET', key('item', id), 'status', status)
  call('EXPIRE', key('item', id), a.history)
  call('EXPIRE', key('record', id), a.retention)
  if call('TTL', key('text', id)) == -1 then call('EXPIRE', key('text', id), a.retention) end
  call('ZREM', key('deadlines'), id)
  if status ~= 'pending' then call('ZREM', key('appeals'), id) end
  call('ZADD', key('closed'), a.now, id)
  weigh(id, 'closed')
  if call('EXISTS', key('deadlines')) == 0 then call('HDEL', key('bytes'), 'pending') end
  call('LREM', key('members', case), 0, id)
  if call('EXISTS', key('members', case)) == 0 then
    unlease(case)
    call('ZREM', key('queue'), case)
    call('DEL', key('group', case))
  end
end

local function announce(change)
  local item = key('item', change.id)
  if change.decision then
    local found = call('HMGET', item, 'key', 'trace')
    local fields = {'value', change.decision, 'trace', found[2]}
    if found[1] then fields[5], fields[6] = 'key', found[1] end
    call('XADD', key('outbox'), '*', unpack(fields))
    call('HSET', item, 'revision', change.revision)
    call('SET', key('standing', change.id), change.decision, 'EX', a.retention)
  end
  if change.log then call('XADD', key('log'), '*', 'entry', change.log) end
  for field, lesson in pairs(change.lessons) do call('HSET', key('lessons'), field, lesson) end
  if change.measured then call('HSET', key('measured'), change.id, change.measured) end
end

local function unchanged(change)
  local found = call('HMGET', key('item', change.id), 'status', 'revision')
  return found[1] == change.was and found[2] == change.was_revision
end

local operations = {}

function operations.nothing() return call('EXISTS', key('queue')) end

function operations.enqueue()
  local item = key('item', a.id)
  local status, revision, kind = unpack(call('HMGET', item, 'status', 'revision', 'kind'))
  if status == 'superseded' then return 0 end
  local audited = a.kind == 'audit' and 1 or 0
  if status == 'pending' and a.kind ~= 'appeal' then
    if a.kind == 'audit' then call('HSET', item, 'audited', 1) end
    if a.kind == 'review' and revision == '0' then -- decided again by a replay
      if kind ~= 'appeal' then call('HSET', item, 'kind', 'review') end
      call('SET', key('record', a.id), a.record)
      weigh(a.id, 'pending')
    end
    return 0
  elseif status == 'pending' then -- it leaves its case, and keeps its deadline and its place
    local case, sampled, priority = unpack(call('HMGET', item, 'group', 'audited', 'priority'))
    if holder(case) then call('HSET', item, 'unseen_by', holder(case)) end
    a.deadline, audited = call('ZSCORE', key('deadlines'), a.id), sampled
    a.priority = math.min(a.priority, tonumber(priority))
    shut(a.id, 'pending')
  end
  if status and a.kind ~= 'appeal' and (revision ~= '0' or a.kind == 'audit') then return 0 end

  if a.by then call('HSET', item, 'by', a.by) end
  local barred, by = unpack(call('HMGET', item, 'barred', 'by'))
  barred = barred or ''
  if a.kind == 'appeal' and by and not among(barred, by) then
    barred = barred == '' and by or barred .. ' ' .. by
  end
  if not status or tonumber(a.revision) > tonumber(revision) then revision = a.revision end
  call('HSET', item, 'kind', a.kind, 'revision', revision, 'barred', barred, 'item', a.item,
    'audited', audited, 'priority', a.priority, 'deadline', a.deadline)
  call('HSETNX', item, 'trace', a.trace)
  call(a.text_ids == '' and 'HSETNX' or 'HSET', item, 'text_ids', a.text_ids) -- they outlast the text
  if ARGV[4] then call('HSET', item, 'key', ARGV[4]) end
  call('SET', key('record', a.id), a.record)
  if a.text then call('SET', key('text', a.id), a.text, 'EX', a.text_seconds) end
  if a.log then call('XADD', key('log'), '*', 'entry', a.log) end

  -- All of a case must ask the same. One that is leased grows too, so that a wave stays with one
  -- moderator: a verdict names the items that were shown, and the others come next.
  local case = a.original and call('HGET', key('family', a.original), a.question)
  if not (case and call('EXISTS', key('group', case)) == 1
      and call('LLEN', key('members', case)) < a.largest
      and (call('HGET', key('group', case), 'bytes') or 0) + #a.record < a.case_bytes) then
    case = a.case
    if a.original and call('EXISTS', key('family', a.original)) == 1 then
      call('HSET', key('family', a.original), a.question, case)
    end
  end
  local priority = math.min(a.priority, tonumber(call('HGET', key('group', case), 'priority') or a.priority))
  if not call('ZSCORE', key('leases'), case) then call('ZADD', key('queue'), priority, case) end
  call('HSET', key('group', case), 'priority', priority, 'barred', barred)
  open(a.id, case, a.deadline)
  return status == 'pending' and 0 or 1
end

function operations.next()
  for _, case in ipairs(call('ZRANGEBYSCORE', key('leases'), '-inf', a.now)) do put_back(case) end
  local held = call('HGET', key('held'), a.user)
  if held then return lease(held) end
  local skipped = key('skipped', a.user)
  call('ZREMRANGEBYSCORE', skipped, '-inf', a.now)
  for first = 0, call('ZCARD', key('queue')), 20 do
    for _, case in ipairs(call('ZRANGE', key('queue'), first, first + 19)) do
      if not call('ZSCORE', skipped, case) and not among(call('HGET', key('group', case), 'barred'), a.user) then
        return lease(case)
      end
    end
  end
  return {}
end

function operations.skip()
  local case = call('HGET', key('item', a.id), 'group')
  if not case or call('HGET', key('held'), a.user) ~= case then return 0 end
  put_back(case)
  call('ZADD', key('skipped', a.user), a.now + a.seconds, case)
  call('EXPIRE', key('skipped', a.user), a.seconds)
  return 1
end

function operations.skipped()
  local count = 0
  for _, case in ipairs(call('ZRANGEBYSCORE', key('skipped', a.user), '(' .. a.now, '+inf')) do
    if call('ZSCORE', key('queue'), case) then count = count + 1 end
  end
  return count
end

function operations.release()
  local held = call('HGET', key('held'), a.user)
  if held then put_back(held) end
end

-- All of the changes or none. With no user, it is an expiry.
function operations.close()
  local ids = {}
  for _, change in ipairs(a.changes) do
    if not unchanged(change) then return 'changed' end
    local other = change.was == 'pending' and holder(call('HGET', key('item', change.id), 'group'))
    if other and other ~= a.user and not a.regardless then return 'held' end
    ids[#ids + 1] = change.id
  end
  for _, change in ipairs(a.changes) do
    announce(change)
    shut(change.id, a.user and 'reviewed' or change.status)
    if a.user then call('HSET', key('item', change.id), 'by', a.user) end
  end
  if a.user then call('DEL', key('last', a.user)) end
  if a.user and not a.regardless then call('SET', key('last', a.user), cjson.encode(ids), 'EX', a.undo) end
  evict()
  return 'done'
end

function operations.reopen()
  for _, change in ipairs(a.changes) do
    if not unchanged(change) then return 'changed' end
  end
  operations.release()
  for _, change in ipairs(a.changes) do
    local found = call('HMGET', key('item', change.id), 'priority', 'deadline', 'barred')
    announce(change)
    call('HDEL', key('measured'), change.id)
    call('HDEL', key('item', change.id), 'by')
    call('HSET', key('group', a.case), 'priority', found[1], 'barred', found[3])
    open(change.id, a.case, math.max(tonumber(found[2]), a.now + a.lease))
  end
  lease(a.case)
  call('DEL', key('last', a.user))
  call('SET', key('undone', a.user), 1, 'EX', 60)
  return 'done'
end

-- A replay's decision takes the place of the last revision, unless that is a person's.
function operations.replace()
  local status, revision = unpack(call('HMGET', key('item', a.id), 'status', 'revision'))
  if status == 'reviewed' or revision ~= a.revision then return 0 end
  call('SET', key('record', a.id), a.record, 'XX', 'KEEPTTL')
  call('DEL', key('standing', a.id))
  return 1
end

-- Its post has a later version. One that the queue never held is known from now on, and stays out.
function operations.supersede()
  local change, item = a.change, key('item', a.change.id)
  local status, revision = unpack(call('HMGET', item, 'status', 'revision'))
  if status == 'superseded' then return 1 end
  if (revision or '0') ~= change.was_revision then return 0 end
  if not status then
    call('HSET', item, 'kind', 'review', 'audited', 0, 'barred', '', 'deadline', 0, 'trace', '[]')
    if ARGV[4] then call('HSET', item, 'key', ARGV[4]) end
  end
  announce(change)
  call('DEL', key('standing', change.id))
  if status == 'pending' then shut(change.id, 'superseded') end
  call('HSET', item, 'status', 'superseded')
  call('EXPIRE', item, a.history)
  return 1
end

-- Its post has been sent again unchanged. It takes the repeat's time, and the repeat is superseded.
function operations.renew()
  if not unchanged(a.renewal) or operations.supersede() == 0 then return 0 end
  announce(a.renewal)
  call('HSET', key('item', a.renewal.id), 'renewed_at', a.item_at)
  return 1
end

function operations.prolong()
  if call('ZSCORE', key('deadlines'), a.id) then
    keep_waiting(a.id, a.since)
    call('ZADD', key('deadlines'), a.deadline, a.id)
  end
end

function operations.learned()
  for field, lesson in pairs(a.lessons) do
    if call('HGET', key('lessons'), field) == lesson then call('HDEL', key('lessons'), field) end
  end
  return 'done'
end

return operations[operation]()
