// One field of a form, which is also that argument's documentation. The form shows all of the value that will be sent:
// a part that its control cannot show, or that the schema does not list, is shown as JSON.
import { Plus, X } from 'lucide-preact';
import { createContext } from 'preact';
import { useContext, useId, useState } from 'preact/hooks';
import type { FieldError } from '../model/gateway.js';
import { asText, type Json, type JsonObject, member, withMember } from '../model/json.js';
import type { SchemaObject } from '../model/openapi.js';
import {
  canShow,
  initialObject,
  type Property,
  type Shape,
  shapeOf,
  typeName,
  type Variant,
  variantName,
} from '../model/shape.js';
import { LongText } from '../shared/controls.js';
import { clipped } from '../shared/format.js';
import { ChoiceInput, ChoicesInput, NumberInput, TextInput } from './inputs.js';
import { type ControlAttributes, JsonEditor } from './json-editor.js';

export const FieldErrors = createContext<FieldError[]>([]);

const ANY = shapeOf(true, {});

interface ValueProps<Value = Json | undefined> {
  value: Value;
  /** The JSON Pointer of the value, by which errors find their field. */
  pointer: string;
  onChange(value: Value): void;
}

export function Messages({ errors, pointer }: { errors: FieldError[]; pointer: string }) {
  return errors.map((error, index) => (
    <p key={index} class="field-error">
      {error.pointer.slice(pointer.length + 1) || 'This'} {error.detail}
    </p>
  ));
}

export function Members({ properties, value, pointer, onChange }: ValueProps<JsonObject> & { properties: Property[] }) {
  const unlisted = Object.keys(value).filter((name) => !properties.some((property) => property.name === name));
  return [...properties, ...unlisted.map((name) => ({ name, required: false, shape: ANY }))].map((property) => (
    <Field
      {...property}
      key={property.name}
      value={member(value, property.name)}
      pointer={`${pointer}/${property.name.replaceAll('~', '~0').replaceAll('/', '~1')}`}
      onChange={(inner) => onChange(withMember(value, property.name, inner))}
    />
  ));
}

/** The value that a variant starts with. Scalars start empty. */
function startOf(variant: Variant): Json | undefined {
  if (variant.kind === 'object') return initialObject(variant.properties());
  return variant.kind === 'array' ? [] : undefined;
}

function Items({ name, item, value, pointer, onChange }: ValueProps & { name: string; item: Shape }) {
  const items = (value as Json[] | undefined) ?? [];
  // A list has no place for an item that is left out, so an item that is still empty exists only here.
  const [blanks, setBlanks] = useState<number[]>([]);
  const slots: (Json | undefined)[] = [...items];
  for (const index of blanks) slots.splice(index, 0, undefined);

  function setSlots(next: (Json | undefined)[]) {
    setBlanks(next.flatMap((slot, index) => (slot === undefined ? [index] : [])));
    const filled = next.filter((slot) => slot !== undefined);
    onChange(filled.length > 0 ? filled : undefined);
  }

  return (
    <div class={slots.length > 0 ? 'nested' : undefined}>
      {value !== undefined && slots.length === 0 && <p class="muted">An empty list</p>}
      {slots.map((slot, index) => {
        const position = slots.slice(0, index).filter((before) => before !== undefined).length;
        return (
          <Field
            key={index}
            name={`${name} ${index + 1}`}
            required={false}
            shape={item}
            value={slot}
            pointer={`${pointer}/${slot === undefined ? '-' : position}`}
            onChange={(inner) => setSlots(slots.with(index, inner))}
            onRemove={() => setSlots(slots.toSpliced(index, 1))}
          />
        );
      })}
      <button
        type="button"
        aria-label={`Add to ${name}`}
        onClick={() => setSlots([...slots, startOf(item.variants[0])])}
      >
        <Plus /> Add
      </button>
    </div>
  );
}

/** The few values from which every item of a list is chosen, if there are such. */
function itemChoices(variant: Variant, value: Json | undefined) {
  if (variant.kind !== 'array') return undefined;
  const [item, other] = variant.item().variants;
  const isShown = ((value as Json[] | undefined) ?? []).every((one) => canShow(item, one));
  return item.kind === 'choice' && !other && isShown && item.choices.length <= 30 ? item.choices : undefined;
}

function Control(props: ValueProps & { name: string; variant: Variant; control: ControlAttributes }) {
  const { name, variant, value, pointer, onChange } = props;
  switch (variant.kind) {
    case 'string':
      return <TextInput {...props} schema={variant.schema} />;
    case 'number':
      return <NumberInput {...props} />;
    case 'choice':
      return <ChoiceInput {...props} choices={variant.choices} />;
    case 'json':
      return <JsonEditor {...props} onChange={(parsed) => onChange(parsed)} />;
    case 'array': {
      const choices = itemChoices(variant, value);
      return choices ? <ChoicesInput {...props} choices={choices} /> : <Items {...props} item={variant.item()} />;
    }
    case 'object':
      // Members are drawn only once the object exists, which also ends a schema that contains itself.
      return value === undefined ? (
        <button type="button" aria-label={`Fill in ${name}`} onClick={() => onChange(startOf(variant))}>
          <Plus />{' '}
          {clipped(
            variant
              .properties()
              .map((property) => property.name)
              .join(', '),
            48,
          )}
        </button>
      ) : (
        <div class="nested">
          <Members
            properties={variant.properties()}
            value={value as JsonObject}
            pointer={pointer}
            onChange={onChange}
          />
        </div>
      );
  }
}

const RULES = {
  default: 'default',
  format: 'format',
  minimum: 'at least',
  exclusiveMinimum: 'more than',
  maximum: 'at most',
  exclusiveMaximum: 'less than',
  maxLength: 'length up to',
  maxItems: 'items up to',
  pattern: 'pattern',
} as const;

function Rules({ schema }: { schema: SchemaObject }) {
  const rules = Object.entries(RULES).flatMap(([keyword, label]) => {
    const value = schema[keyword as keyof typeof RULES];
    // Schema generators bound every integer by the range of a double, which tells a reader nothing.
    if (value === undefined || (typeof value === 'number' && Math.abs(value) === Number.MAX_SAFE_INTEGER)) return [];
    return (
      <span key={keyword}>
        {label} <code>{clipped(keyword === 'default' ? JSON.stringify(value) : asText(value), 60)}</code>
      </span>
    );
  });
  return rules.length > 0 ? <p class="rules">{rules}</p> : null;
}

function Field({ name, required, shape, onRemove, ...part }: Property & ValueProps & { onRemove?(): void }) {
  const { value, pointer, onChange } = part;
  const { variants, nullable } = shape;
  const id = useId();
  const [preferred, setPreferred] = useState(0);
  const variant =
    [variants[preferred], ...variants].find((one) => one && (value === undefined || canShow(one, value))) ??
    ANY.variants[0];
  const schema = { ...variant.schema, ...shape.schema };
  // An error belongs to the deepest field that is drawn on its way.
  const drawsParts = value !== undefined && /array|object/.test(variant.kind) && !itemChoices(variant, value);
  const errors = useContext(FieldErrors).filter(
    (error) => error.pointer === pointer || (!drawsParts && error.pointer.startsWith(`${pointer}/`)),
  );
  const control = {
    id,
    'aria-label': name,
    'aria-describedby': `${id}-hint ${id}-errors`,
    'aria-required': required,
    'aria-invalid': errors.length > 0,
  };
  // An empty control leaves the value out, so these values need a button.
  const offers = [
    ...(nullable ? [{ label: 'Set null', to: null }] : []),
    ...(required && variant.kind === 'array' ? [{ label: 'Set empty', to: [] }] : []),
  ];
  function chooseVariant(index: number) {
    setPreferred(index);
    onChange(startOf(variants[index] as Variant));
  }
  return (
    <div class="field">
      <div class="field-head">
        <label for={id}>{name}</label>
        <span class="type">{typeName(shape)}</span>
        {required && <span class="required">required</span>}
        <span class="field-actions">
          {value === undefined &&
            offers.map(({ label, to }) => (
              <button
                key={label}
                type="button"
                class="quiet"
                aria-label={`${label} for ${name}`}
                onClick={() => onChange(to)}
              >
                {label}
              </button>
            ))}
          {(onRemove || value !== undefined) && (
            <button
              type="button"
              class="quiet"
              aria-label={`Leave out ${name}`}
              title="Leave it out"
              onClick={onRemove ?? (() => onChange(undefined))}
            >
              <X />
            </button>
          )}
        </span>
      </div>
      <div id={`${id}-hint`} class="hint">
        {schema.description && (
          <p class="prose">
            <LongText text={schema.description} limit={280} />
          </p>
        )}
        <Rules schema={schema} />
      </div>
      <div class={variants.length > 1 ? 'control has-variants' : 'control'}>
        {variants.length > 1 && (
          <select
            aria-label={`Kind of ${name}`}
            value={variants.indexOf(variant)}
            onChange={(event) => chooseVariant(Number(event.currentTarget.value))}
          >
            {variants.map((one, index) => (
              <option key={index} value={index}>
                {clipped(variantName(one), 40)}
              </option>
            ))}
          </select>
        )}
        <Control {...part} name={name} variant={variant} control={control} />
      </div>
      <div id={`${id}-errors`}>
        <Messages errors={errors} pointer={pointer} />
      </div>
    </div>
  );
}
