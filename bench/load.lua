-- Arguments: method, body, and then headers. "{n}" in a header counts from 1 to 1000 over the requests.
local requests, sent = {}, 0

function init(args)
  for n = 1, 1000 do
    local headers = { ["Content-Type"] = "application/json" }
    for index = 3, #args do
      local name, value = args[index]:gsub("{n}", n):match("([^:]+): (.*)")
      headers[name] = value
    end
    requests[n] = wrk.format(args[1], nil, headers, args[2] ~= "" and args[2] or nil)
  end
end

function request()
  sent = sent % #requests + 1
  return requests[sent]
end

function done(summary, latency)
  local failed = summary.errors
  print(string.format('{"calls":%d,"seconds":%f,"errors":%d,"p50":%f,"p99":%f}',
    summary.requests, summary.duration / 1e6,
    failed.connect + failed.read + failed.write + failed.status + failed.timeout,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
