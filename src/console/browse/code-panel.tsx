// The code for the call that the form holds.
import { signal } from '@preact/signals';
import { isObject, type JsonObject, member, sameJson } from '../model/json.js';
import { exampleOf, type Operation, requestFor } from '../model/operation.js';
import { initialObject, propertiesOf, type Shape, withoutSecrets } from '../model/shape.js';
import { LANGUAGES, type Language, snippet } from '../model/snippets.js';
import { CopyButton, Scroller, Switch } from '../shared/controls.js';

const language = signal<Language>('curl');

/** The values, with the document's example for each required argument that has not been filled in. */
function withExamples(operation: Operation, shape: Shape, values: JsonObject): JsonObject {
  const required = propertiesOf(shape).filter((property) => property.required);
  const blank = initialObject(required);
  const examples = required.flatMap(({ name }) => {
    const value = member(values, name);
    const isFilled = value !== undefined && !(isObject(value) && sameJson(value, member(blank, name)));
    return isFilled ? [] : [[name, member(exampleOf(operation), name) ?? value ?? name.toUpperCase()]];
  });
  return { ...values, ...Object.fromEntries(examples) };
}

/** Colours what stands between quotes. That much is the same in all three languages. */
const coloured = (code: string) =>
  code
    .split(/("(?:[^"\\\n]|\\.)*"|'[^'\n{]*')/)
    .map((part, index) => (index % 2 === 0 ? part : <span class="string">{part}</span>));

export function CodePanel({ operation, shape, values }: { operation: Operation; shape: Shape; values: JsonObject }) {
  const shown = withoutSecrets(withExamples(operation, shape, values), shape) as JsonObject;
  const code = snippet(language.value, operation, requestFor(operation, shown));
  return (
    <div class="card">
      <header>
        <h2>Code</h2>
        <Switch label="Language" options={LANGUAGES} value={language.value} onChange={(to) => (language.value = to)} />
        <CopyButton text={() => code} />
      </header>
      <Scroller label="Code" class="code">
        <pre>{coloured(code)}</pre>
      </Scroller>
    </div>
  );
}
