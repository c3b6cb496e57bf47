# yaml-language-server: $schema=../schema.json
# Two hosted vendors and two callers. The addresses are placeholders.
callers:
  keys:
    nightly: { key: "${NIGHTLY_KEY}", allow: [crm/list_*, crm/get_*], rateLimit: 6000/1m }
    ops: { key: "${OPS_KEY}", admin: true }

mcpServers:
  # The gateway's own account: run `mcp-rest login crm` once.
  crm:
    url: https://crm.example.com/mcp
    auth: oauth
    rateLimit: 10000/1d
    cache: { ttl: 10m, staleWhileRevalidate: 1m, staleIfError: 1h }
    tools:
      export_report: { timeout: 10m, cache: false }

  # Each caller's own token, under the header that this vendor wants.
  tracker:
    url: https://tracker.example.com/mcp
    auth:
      type: passthrough
      headers: { PRIVATE-TOKEN: x-tracker-token }
