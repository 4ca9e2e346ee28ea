-- Notes decisions on posts, and gives those that a later version of their post has outdated.
-- ARGV: the keys' prefix, and the arguments as JSON. docs/architecture.md lists the keys.
local prefix, a = ARGV[1], cjson.decode(ARGV[2])
local call = redis.call
local recent, older, NEWEST = prefix .. 'recent-versions', prefix .. 'older-versions', ':newest'
local SPARED = 'spared' -- in place of a decision's time, for as long as no edit may end it
local outdated = {}

-- Of what is known of a post and this version, the later one, as "TIME DECISION ACTION".
local function newest_of(kept, version)
  local known = call('HGET', kept, NEWEST) or call('HGET', recent, version.post) or call('HGET', older, version.post)
  local at, id = string.match(known or '', '^(%d+) (%S+)')
  if known and id ~= version.id and tonumber(at) >= tonumber(version.at) then return known, tonumber(at) end
  return version.at .. ' ' .. version.id .. ' ' .. version.action, tonumber(version.at)
end

for number, version in ipairs(a.versions) do
  local kept = prefix .. 'versions:' .. version.post
  if version.keep then
    call('HSET', kept, version.id, version.spare and SPARED or version.at)
    call('EXPIRE', kept, a.history)
  end
  local newest, newest_at = newest_of(kept, version)
  local fields = call('HGETALL', kept)
  if #fields == 0 then call('HSET', recent, version.post, newest) else call('HSET', kept, NEWEST, newest) end
  for n = 1, #fields, 2 do
    if fields[n] ~= NEWEST and fields[n + 1] ~= SPARED and tonumber(fields[n + 1]) < newest_at then
      outdated[#outdated + 1] = {number - 1, fields[n], fields[n + 1], newest}
    end
  end
end

if call('HLEN', recent) > a.most_recent then
  call('UNLINK', older)
  call('RENAME', recent, older)
end
call('EXPIRE', recent, a.history)
return outdated
