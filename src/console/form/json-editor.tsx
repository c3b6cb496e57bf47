import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { isObject, type Json, parseJson, pretty, sameJson } from '../model/json.js';

/** What ties a control to its label, its hint and its errors. */
export interface ControlAttributes {
  id?: string;
  'aria-label'?: string;
  'aria-describedby'?: string;
  'aria-required'?: boolean;
  'aria-invalid'?: boolean;
}

interface Props {
  control: ControlAttributes;
  value: Json | undefined;
  minRows?: number;
  objectOnly?: boolean;
  onChange(value: Json | undefined, text: string): void;
}

const MAX_ROWS = 24;

const textOf = (value: Json | undefined): string => (value === undefined ? '' : pretty(value));

/** A text area for any JSON value. While its text is not JSON, its form cannot be submitted. */
export function JsonEditor({ control, value, minRows = 2, objectOnly, onChange }: Props) {
  const area = useRef<HTMLTextAreaElement>(null);
  const [typed, setTyped] = useState({ value, text: textOf(value), fault: '' });
  // The value may also change from outside, as when the item before it in a list is removed.
  const { text, fault } = sameJson(typed.value, value) ? typed : { text: textOf(value), fault: '' };
  useLayoutEffect(() => area.current?.setCustomValidity(fault), [fault]);

  function edit(next: string) {
    try {
      const parsed = next.trim() === '' ? undefined : parseJson(next);
      if (objectOnly && !isObject(parsed)) throw new SyntaxError('It must be an object, such as {}');
      setTyped({ value: parsed, text: next, fault: '' });
      onChange(parsed, next);
    } catch (error) {
      setTyped({ value, text: next, fault: `${(error as Error).message}.` });
    }
  }

  return (
    <>
      <textarea
        {...control}
        ref={area}
        class="mono"
        spellcheck={false}
        placeholder="JSON"
        aria-invalid={fault !== '' || control['aria-invalid']}
        rows={Math.min(MAX_ROWS, Math.max(minRows, text.split('\n').length))}
        value={text}
        onInput={(event) => edit(event.currentTarget.value)}
      />
      {fault && <p class="field-error">{fault}</p>}
    </>
  );
}
