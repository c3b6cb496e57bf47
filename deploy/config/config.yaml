secret: ${GATEWAY_SECRET}
mcpServers:
  vendor:
    url: ${VENDOR_URL}
    cache: { ttl: 5m, staleIfError: 1h }
    rateLimit: 600/1m
