// What is said of an operation at a glance.
import type { Operation } from '../model/operation.js';
import { Badge } from '../shared/controls.js';
import { clipped, duration } from '../shared/format.js';

export const summaryOf = ({ spec }: Operation): string => clipped(spec.description ?? spec.summary ?? '', 160);

const isReadOnly = ({ spec, method }: Operation): boolean => spec['x-read-only'] === true || method === 'GET';

export const isDestructive = (operation: Operation): boolean =>
  !isReadOnly(operation) &&
  (operation.spec['x-mcp-annotations']?.destructiveHint === true || operation.method === 'DELETE');

export function Badges({ operation }: { operation: Operation }) {
  const ttl = operation.spec['x-cache-ttl'];
  return (
    <span class="badges">
      {isReadOnly(operation) ? (
        <Badge tone="good">Read-only</Badge>
      ) : isDestructive(operation) ? (
        <Badge tone="bad">Destructive</Badge>
      ) : (
        <Badge tone="warn">May write</Badge>
      )}
      {ttl !== undefined && <Badge tone="info">Cached for {duration(ttl * 1000)}</Badge>}
      {operation.spec['x-paged'] && <Badge tone="info">Paged</Badge>}
    </span>
  );
}

export function Endpoints({ operation }: { operation: Operation }) {
  const { isRoute, method, path, spec } = operation;
  // A GET of these two names is the server's page or document.
  const takesGet = !isRoute && isReadOnly(operation) && !/^(docs|openapi\.json)$/.test(operation.name);
  const methods = takesGet ? [method, 'GET'] : [method];
  const paths = !isRoute && spec['x-paged'] ? [path, `${path}/rows`] : [path];
  return (
    <ul class="endpoints">
      {paths.map((one) => (
        <li key={one}>
          <b>{methods.join(' or ')}</b> <code>{one}</code>
        </li>
      ))}
    </ul>
  );
}
