-- Arguments: a body, and a prefix. Each request has an Idempotency-Key that no other has had.
local before, after, sent = "", "", 0

function init(args)
  local headers = { ["Content-Type"] = "application/json", ["Idempotency-Key"] = args[2] .. "@" }
  before, after = wrk.format("POST", nil, headers, args[1]):match("(.*)@(.*)")
end

function request()
  sent = sent + 1
  return before .. sent .. after
end

function done(summary)
  local failed = summary.errors
  print(string.format('{"calls":%d,"seconds":%f,"errors":%d}', summary.requests, summary.duration / 1e6,
    failed.connect + failed.read + failed.write + failed.status + failed.timeout))
end
