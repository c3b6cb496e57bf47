// A form for one JSON object, which can also be edited as JSON. Both views edit the same value, and neither checks it
// against the schema: the gateway does that, and its errors are shown beside the fields that they point to.
import type { ComponentChildren } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { FieldError } from '../model/gateway.js';
import { isObject, type JsonObject } from '../model/json.js';
import type { Shape } from '../model/shape.js';
import { Switch } from '../shared/controls.js';
import { FieldErrors, Members, Messages } from './field.js';
import { JsonEditor } from './json-editor.js';

const VIEWS = ['Form', 'JSON'] as const;

interface Props {
  title: string;
  shape: Shape;
  values: JsonObject;
  errors: FieldError[];
  /** `text` is given when the values were typed as JSON. */
  onChange(values: JsonObject, text?: string): void;
  onSubmit(): void;
  /** The buttons. */
  children: ComponentChildren;
}

export function ArgumentsForm({ title, shape, values, errors, onChange, onSubmit, children }: Props) {
  const form = useRef<HTMLFormElement>(null);
  const [variant, other] = shape.variants;
  const isEmpty = variant.kind === 'json' && variant.schema.type === 'object' && !!variant.schema.properties;
  const hasForm = !other && (variant.kind === 'object' || isEmpty);
  const [view, setView] = useState<(typeof VIEWS)[number]>(hasForm ? 'Form' : 'JSON');
  const properties = variant.kind === 'object' ? variant.properties() : [];

  useEffect(() => {
    if (errors.length > 0) form.current?.querySelector<HTMLElement>('[aria-invalid=true]')?.focus();
  }, [errors[0]]);

  return (
    <form
      ref={form}
      class="card arguments"
      aria-label={title}
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit();
      }}
      onKeyDown={(event) => {
        if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
      }}
    >
      <header>
        <h2>{title}</h2>
        {hasForm && (
          // Text that is not yet JSON would be lost in the other view.
          <Switch
            label="View"
            options={VIEWS}
            value={view}
            onChange={(to) => form.current?.reportValidity() && setView(to)}
          />
        )}
      </header>
      <div class="body">
        {view === 'JSON' ? (
          <>
            <JsonEditor
              control={{ 'aria-label': `${title} as JSON`, 'aria-invalid': errors.length > 0 }}
              value={values}
              minRows={8}
              objectOnly
              onChange={(value, text) => (isObject(value) ? onChange(value, text) : onChange({}))}
            />
            <Messages errors={errors} pointer="" />
          </>
        ) : (
          <FieldErrors.Provider value={errors}>
            {isEmpty && <p class="muted">It takes no arguments.</p>}
            <Members properties={properties} value={values} pointer="" onChange={onChange} />
            <Messages errors={errors.filter(({ pointer }) => pointer === '')} pointer="" />
          </FieldErrors.Provider>
        )}
      </div>
      <footer>{children}</footer>
    </form>
  );
}
