-- wrk ... -- BODY_FILE MEDIA_TYPE ACCEPT. Posts one body again and again, and ends with a line of JSON.

function init(args)
  wrk.method = "POST"
  wrk.body = assert(io.open(args[1], "rb")):read("*a")
  wrk.headers["Content-Type"] = args[2]
  wrk.headers["Accept"] = args[3]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"per_second": %f, "p50_ms": %f, "p99_ms": %f, "errors": %d}',
    summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1000,
    latency:percentile(99) / 1000,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
