-- For wrk. Arguments: a path, a body with KEY for a random order's key, the count of orders, then one header for each user.
local path, body, orders, users

function init(arguments)
  path, body, orders, users = arguments[1], arguments[2], tonumber(arguments[3]), {}
  for index = 4, #arguments do
    local name, value = arguments[index]:match("(.-): (.*)")
    users[index - 3] = {
      ["Content-Type"] = "application/json",
      ["Accept"] = "application/json, text/event-stream",
      ["Authorization"] = "Bearer bench",
    }
    users[index - 3][name] = value
  end
end

function request()
  local number = math.random(orders - 1)
  local key = math.floor(number / 8) * 32 + number % 8
  return wrk.format("POST", path, users[math.random(#users)], (body:gsub('"KEY"', key)))
end

function done(summary)
  local errors = summary.errors
  local lost = errors.connect + errors.read + errors.write + errors.timeout
  print(string.format("result %d %d %d %d", summary.requests, errors.status, lost, summary.duration))
end
