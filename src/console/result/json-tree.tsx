// A JSON value as a tree. Only what is open is drawn, a hundred members at a time, so the size of the value does not matter.
import { useState } from 'preact/hooks';
import { isNumber, isObject, type Json } from '../model/json.js';
import { LongText, useFirst } from '../shared/controls.js';
import { plural } from '../shared/format.js';
import { Media, mediaIn, mediaKind } from './media.js';

const STEP = 100;

interface NodeProps {
  name?: string;
  value: Json;
  /** About how many lines this value may fill before the reader opens anything. */
  room: number;
}

function Leaf({ value }: { value: Json }) {
  if (typeof value !== 'string')
    return <span class={isNumber(value) ? 'number' : 'word'}>{JSON.stringify(value)}</span>;
  if (mediaKind(value)) return <Media uri={value} />;
  return (
    <span class="string">
      "<LongText text={value} limit={400} />"
    </span>
  );
}

function Children({ members, room }: { members: [string, Json][]; room: number }) {
  const [shown, more] = useFirst(members, STEP);
  return (
    <div class="children">
      {shown.map(([name, value]) => (
        <Node key={name} name={name} value={value} room={room / members.length} />
      ))}
      {more}
    </div>
  );
}

function Node({ name, value, room }: NodeProps) {
  const [open, setOpen] = useState(room >= 8);
  const label = name !== undefined && <span class="name">{name}: </span>;
  const size = Array.isArray(value) ? value.length : isObject(value) ? Object.keys(value).length : 0;
  if (size === 0) {
    return (
      <div class="leaf">
        {label}
        <Leaf value={value} />
      </div>
    );
  }
  const media = open && mediaIn(value);
  return (
    <details open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        {label}
        <span class="muted">
          {Array.isArray(value) ? `[ ${plural(size, 'item')} ]` : `{ ${plural(size, 'member')} }`}
        </span>
      </summary>
      {media && <Media uri={media} />}
      {open && <Children members={Object.entries(value as object)} room={room - 4} />}
    </details>
  );
}

export function JsonTree({ value }: { value: Json }) {
  return (
    <div class="tree">
      <Node value={value} room={300} />
    </div>
  );
}
