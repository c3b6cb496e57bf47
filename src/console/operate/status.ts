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

/** One way in which a server differs from the contract. */
export interface Change {
  label: string;
  breaking: boolean;
  what: string;
}

export interface Status {
  version: string;
  uptimeSeconds: number;
  store: { type: string; problem: string | null };
  redis: string | null;
  memory: { limit: number; resident: number };
  cacheBytes: number;
  contract?: { changes: Change[] };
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
    const remedy = 'Run "mcp-rest login" for this server. The gateway picks the sign-in up with no restart.';
    return [{ title: `${name} needs a sign-in`, reason, remedy }];
  }
  const remedy =
    'Run "mcp-rest check" with the same settings to see each step that fails. The gateway keeps trying, so it needs no restart once the cause is mended.';
  return state === 'down' ? [{ title: `${name} is down`, reason, remedy }] : [];
}

function storeFaults({ store, redis }: Status): Fault[] {
  const remedy = 'Plain calls go on. Until it is mended, jobs and calls with an Idempotency-Key may be refused.';
  if (redis === 'down') return [{ title: 'Redis is out of reach', remedy }];
  return store.problem ? [{ title: 'The store has a fault', reason: store.problem, remedy }] : [];
}

export const faultsOf = (status: Status): Fault[] => [...storeFaults(status), ...status.servers.flatMap(faultOf)];
