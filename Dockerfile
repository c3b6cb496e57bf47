FROM node:22-slim AS build
WORKDIR /app
COPY package.json package-lock.json tsconfig.json ./
COPY scripts/bundle.js scripts/build-console.js scripts/
COPY src src
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:22-slim
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist/bin dist/bin
COPY --from=build /app/dist/console dist/console
RUN ln -s /app/dist/bin/mcp-rest.js /usr/local/bin/mcp-rest && install -d -o node -g node -m 700 /var/lib/mcp-rest
# On this address the gateway starts only with a key, or with --no-auth.
ENV MCP_REST_HOST=0.0.0.0 MCP_REST_CONFIG=/etc/mcp-rest/config.yaml MCP_REST_STATE_DIR=/var/lib/mcp-rest
VOLUME /var/lib/mcp-rest
# This is the user "node". Kubernetes can check runAsNonRoot only against a number.
USER 1000:1000
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=15s \
  CMD ["node", "-e", "fetch(`http://127.0.0.1:${Number(process.env.MCP_REST_PORT) || 8000}/-/ready`).then((response) => process.exit(response.ok ? 0 : 1), () => process.exit(1))"]
ENTRYPOINT ["mcp-rest"]
