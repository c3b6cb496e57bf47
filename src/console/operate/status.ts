// What `/-/status` gives, and what to do about each fault in it.

export interface CallFigures {
  calls: number;
  errors: number;
  saved: number;
  hitRate: number | null;
  meanMs: number | null;
  p95Ms: number | null;
}

export interface ToolStatus extends CallFigures {
  name: string;
  cached: boolean;
}

export interface ServerStatus extends CallFigures {
  name: string;
  state: 'starting' | 'up' | 'down' | 'login-required' | 'per-caller';
  transport: string | null;
  revision: string | null;
  toolCount: number;
  running: number;
  queued: number;
  lastError: { detail: string; at: string } | null;
  warnings: string[];
  tools: ToolStatus[];
}

export interface Status {
  version: string;
  uptimeSeconds: number;
  redis: string | null;
  cacheBytes: number;
  servers: ServerStatus[];
}

export interface Fault {
  title: string;
  reason?: string;
  remedy: string;
}

export const isServing = ({ state }: ServerStatus): boolean => state === 'up' || state === 'per-caller';

function faultOf({ name, state, lastError }: ServerStatus): Fault[] {
  const reason = lastError?.detail;
  if (state === 'login-required') {
    const remedy = `Run "mcp-rest login ${name}" with this gateway's config. The gateway picks the sign-in up by itself.`;
    return [{ title: `${name} needs a sign-in`, reason, remedy }];
  }
  const remedy =
    'Run "mcp-rest check" with this gateway\'s config to see each step that fails. The gateway keeps trying, and reloads the config when you change it.';
  return state === 'down' ? [{ title: `${name} is down`, reason, remedy }] : [];
}

export function faultsOf({ servers, redis }: Status): Fault[] {
  const redisFault = {
    title: 'Redis is out of reach',
    remedy:
      'Check Redis and the "redis" setting. Until it is back, jobs and calls with an Idempotency-Key are refused.',
  };
  return [...(redis === 'down' ? [redisFault] : []), ...servers.flatMap(faultOf)];
}
