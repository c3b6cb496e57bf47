// The controls for single values. An empty control means that the value is left out.
import { useLayoutEffect, useRef } from 'preact/hooks';
import { asText, type Json, parseNumber, sameJson } from '../model/json.js';
import type { SchemaObject } from '../model/openapi.js';
import { type Choice, isSecret } from '../model/shape.js';
import type { ControlAttributes } from './json-editor.js';

interface Props {
  control: ControlAttributes;
  value: Json | undefined;
  onChange(value: Json | undefined): void;
}

export function TextInput({ control, value, onChange, schema }: Props & { schema: SchemaObject }) {
  const shared = {
    ...control,
    value: (value as string | undefined) ?? '',
    placeholder: value === '' ? 'An empty string' : undefined,
    spellcheck: false,
    autocomplete: 'off',
    onInput: (event: { currentTarget: { value: string } }) => onChange(event.currentTarget.value || undefined),
  };
  if (isSecret(schema)) return <input type="password" {...shared} />;
  // An <input> would drop the line breaks of pasted text. So this is a text area in which Enter submits.
  function submitOnEnter(event: KeyboardEvent & { currentTarget: HTMLTextAreaElement }) {
    const isPlain = !(event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing);
    if (event.key !== 'Enter' || !isPlain || shared.value.includes('\n')) return;
    event.preventDefault();
    event.currentTarget.form?.requestSubmit();
  }
  return <textarea {...shared} rows={Math.min(12, shared.value.split('\n').length)} onKeyDown={submitOnEnter} />;
}

/** It is a text input, because the browser's number input rounds what it holds. */
export function NumberInput({ control, value, onChange }: Props) {
  const input = useRef<HTMLInputElement>(null);
  const read = (text: string) => parseNumber(text.trim());
  function check(element: HTMLInputElement) {
    const isValid = element.value.trim() === '' || read(element.value) !== undefined;
    element.setCustomValidity(isValid ? '' : 'Write a number, such as 42 or -0.5.');
  }
  // The text is replaced only when the value changes from outside, so that a half-typed `-` or `1.` stays.
  useLayoutEffect(() => {
    const element = input.current;
    if (!element || sameJson(read(element.value), value)) return;
    element.value = value === undefined ? '' : asText(value);
    check(element);
  }, [value]);
  return (
    <input
      {...control}
      ref={input}
      type="text"
      class="mono"
      autocomplete="off"
      onInput={({ currentTarget }) => {
        check(currentTarget);
        onChange(read(currentTarget.value));
      }}
    />
  );
}

/** Up to this many choices are all in view. More go into a menu. */
const MAX_BUTTONS = 12;

export function ChoiceInput({ control, value, onChange, choices }: Props & { choices: Choice[] }) {
  const chosen = choices.findIndex((choice) => sameJson(choice.value, value));
  if (choices.length > MAX_BUTTONS) {
    return (
      <select
        {...control}
        value={chosen}
        onChange={(event) => onChange(choices[Number(event.currentTarget.value)]?.value)}
      >
        <option value={-1}>Choose one of {choices.length}</option>
        {choices.map(({ label }, index) => (
          <option key={index} value={index}>
            {label}
          </option>
        ))}
      </select>
    );
  }
  return (
    <div {...control} role="radiogroup" class="choices" tabIndex={-1}>
      {choices.map((choice, index) => (
        <label key={index}>
          <input type="radio" name={control.id} checked={index === chosen} onChange={() => onChange(choice.value)} />
          {choice.label}
        </label>
      ))}
    </div>
  );
}

/** For a list whose items are chosen from a few values. */
export function ChoicesInput({ control, value, onChange, choices }: Props & { choices: Choice[] }) {
  const items = (value as Json[] | undefined) ?? [];
  const { 'aria-required': _, ...group } = control;
  function toggle(choice: Json) {
    const others = items.filter((item) => !sameJson(item, choice));
    const next = others.length < items.length ? others : [...items, choice];
    onChange(next.length > 0 ? next : undefined);
  }
  return (
    <fieldset {...group} class="choices" tabIndex={-1}>
      {choices.map((choice, index) => (
        <label key={index}>
          <input
            type="checkbox"
            checked={items.some((item) => sameJson(item, choice.value))}
            onChange={() => toggle(choice.value)}
          />
          {choice.label}
        </label>
      ))}
    </fieldset>
  );
}
