import { useState } from 'preact/hooks';
import { type Property, type Shape, typeName } from '../model/shape.js';
import { Badge } from '../shared/controls.js';
import { clipped } from '../shared/format.js';

/** The members of an object, or of the objects in a list. */
function membersOf({ variants }: Shape): Property[] {
  return variants
    .flatMap((variant) => (variant.kind === 'array' ? variant.item().variants : [variant]))
    .flatMap((variant) => (variant.kind === 'object' ? variant.properties() : []));
}

function Member({ property: { name, shape }, isOnly }: { property: Property; isOnly: boolean }) {
  const [open, setOpen] = useState(isOnly);
  const members = membersOf(shape);
  const line = (
    <>
      <code>{name}</code> <span class="type">{typeName(shape)}</span>{' '}
      <span class="muted">{clipped(shape.schema.description ?? '', 200)}</span>
    </>
  );
  if (members.length === 0) return <li>{line}</li>;
  return (
    <li>
      <details open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
        <summary>{line}</summary>
        {open && <Outline members={members} />}
      </details>
    </li>
  );
}

function Outline({ members, isTop = false }: { members: Property[]; isTop?: boolean }) {
  return (
    <ul class="outline">
      {members.map((property, index) => (
        <Member key={index} property={property} isOnly={isTop && members.length === 1} />
      ))}
    </ul>
  );
}

export function ResultType({ shape, description }: { shape: Shape; description?: string }) {
  // The gateway's own member, for blocks beside the value, comes after the tool's.
  const members = membersOf(shape).sort(
    (one, other) => Number(one.name === '_content') - Number(other.name === '_content'),
  );
  return (
    <div class="card result-type">
      <header>
        <h2>
          Returns <span class="type">{typeName(shape)}</span>
        </h2>
        {shape.schema['x-learnt'] && <Badge tone="plain">Learnt from recordings</Badge>}
      </header>
      <div class="body">
        {members.length > 0 ? <Outline members={members} isTop /> : <p class="muted">{description}</p>}
      </div>
    </div>
  );
}
