FROM node:22-slim AS build
WORKDIR /app
COPY package.json package-lock.json tsconfig.json ./
COPY scripts/bundle.js scripts/
COPY src src
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:22-slim
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist/bin dist/bin
COPY assets assets
# On this address the gateway starts only with a key, or with --no-auth.
ENV MCP_REST_HOST=0.0.0.0 MCP_REST_CONFIG=/etc/mcp-rest/config.yaml
USER node
EXPOSE 8000
ENTRYPOINT ["node", "/app/dist/bin/mcp-rest.js"]
