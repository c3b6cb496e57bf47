# Three replicas behind nginx, sharing one Redis. See docs/scaling.md.
services:
  gateway:
    build: ..
    init: true
    restart: unless-stopped
    # Longer than limits.drainTimeout.
    stop_grace_period: 30s
    deploy:
      replicas: 3
    environment:
      MCP_REST_REDIS_URL: redis://redis:6379
      MCP_REST_API_KEY: ${MCP_REST_API_KEY:?set a key for callers}
      GATEWAY_SECRET: ${GATEWAY_SECRET:?set a secret to encrypt OAuth grants}
      VENDOR_URL: ${VENDOR_URL:?set the URL of an MCP server}
    volumes:
      # A folder, so that the replicas see the file when an editor replaces it.
      - ./config:/etc/mcp-rest:ro
    depends_on: [redis]

  redis:
    image: valkey/valkey:8-alpine
    # An evicted or forgotten idempotency record would let a write run twice.
    command: [valkey-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes:
      - redis:/data

  proxy:
    image: nginx:stable-alpine
    restart: unless-stopped
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on: [gateway]

volumes:
  redis:
