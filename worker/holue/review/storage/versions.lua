-- Notes decisions on posts, and gives those that a later version of their post has outdated.
-- ARGV: the keys' prefix, and the arguments as JSON. docs/architecture.md lists the keys.
local prefix, a = ARGV[1], cjson.decode(ARGV[2])
local call = redis.call
local NEWEST = ':newest' -- the field for a post's newest version: "TIME DECISION REVISION ACTION HASH"
local SPARED = 'spared' -- in place of a decision's time, for as long as no edit may end it
local UNSEEN = '0 - 0 allow ' -- as the newest version, it is older than any
local outdated = {}

-- Posts with no decision to end are in one of two memories, each of which forgets its older half
-- when it is full. Few posts are edited, so that memory reaches much further back.
local MEMORIES = {'edited', 'recent'}
local function memory(name, half) return prefix .. name .. '-versions:' .. half end

local function recall(kept, post)
  local known = call('HGET', kept, NEWEST)
  if known then return known, 'edited' end
  for _, name in ipairs(MEMORIES) do
    known = call('HGET', memory(name, 'newer'), post) or call('HGET', memory(name, 'older'), post)
    if known then return known, name end
  end
end

-- Of what is known of a post and this decision, the later; its time; and the memory for it.
local function newest_of(kept, version)
  local own = table.concat({version.at, version.id, version.revision, version.facts}, ' ')
  local known, name = recall(kept, version.post)
  if not known then return own, tonumber(version.at), 'recent' end
  local at, id, revision = string.match(known, '^(%d+) (%S+) (%d+)')
  if id == version.id then
    local is_later = tonumber(version.revision) >= tonumber(revision) and tonumber(version.at) >= tonumber(at)
    return is_later and own or known, tonumber(at), name
  end
  local outranks = version.at == at and tonumber(version.revision) > tonumber(revision)
  if outranks or tonumber(version.at) > tonumber(at) then return own, tonumber(version.at), 'edited' end
  return known, tonumber(at), 'edited'
end

for _, post in ipairs(a.watched or {}) do
  local kept = prefix .. 'versions:' .. post
  call('HSET', kept, NEWEST, recall(kept, post) or UNSEEN)
  if call('TTL', kept) < a.watch_seconds then call('EXPIRE', kept, a.watch_seconds) end
end

for number, version in ipairs(a.versions or {}) do
  local kept = prefix .. 'versions:' .. version.post
  if version.keep then
    -- A decision's time can be renewed, and a redelivery must not put it back.
    local was_later = (tonumber(call('HGET', kept, version.id) or '') or 0) > tonumber(version.at)
    if not was_later then call('HSET', kept, version.id, version.spare and SPARED or version.at) end
    call('EXPIRE', kept, a.history)
  end
  local newest, newest_at, name = newest_of(kept, version)
  local fields = call('HGETALL', kept)
  if #fields > 0 then call('HSET', kept, NEWEST, newest) end
  if #fields == 0 or (#fields == 2 and fields[1] == NEWEST) then
    call('HSET', memory(name, 'newer'), version.post, newest)
  end
  for n = 1, #fields, 2 do
    if fields[n] ~= NEWEST and fields[n + 1] ~= SPARED and tonumber(fields[n + 1]) < newest_at then
      outdated[#outdated + 1] = {number - 1, fields[n], fields[n + 1], newest}
    end
  end
end

for _, name in ipairs(MEMORIES) do
  local newer, older = memory(name, 'newer'), memory(name, 'older')
  call('EXPIRE', newer, a.history)
  if call('HLEN', newer) > a.most_recent then
    call('UNLINK', older)
    call('RENAME', newer, older)
  end
end
return outdated
