// A program that has installed the package. It is type-checked against the shipped declarations, and then run.
import Fastify from 'fastify';
import { createGateway, type GatewayConfig, GatewayError, mcpRest } from 'mcp-rest-gateway';

export async function useLibrary(command: string, args: string[]): Promise<string[]> {
  const config: GatewayConfig = { mcpServers: { everything: { command, args, cache: { ttl: '5m' } } } };
  const gateway = await createGateway(config);
  const sum = await gateway.call<string>('everything', 'get-sum', { a: 2, b: 3 });
  const code = await gateway
    .call<string>('everything', 'get-sum')
    .catch((error) => (error instanceof GatewayError ? error.code : ''));
  await gateway.close();

  const app = Fastify();
  await app.register(mcpRest, { prefix: '/tools', config });
  const { headers } = await app.inject('/tools/everything/get-sum?a=2&b=3');
  await app.close();
  return [sum, code, String(headers['cache-status'])];
}

// @ts-expect-error A misspelt setting does not compile.
export const misspelt: GatewayConfig = { mcpServers: { everything: { comand: 'node' } } };
