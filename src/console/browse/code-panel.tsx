// The code for the call that the form holds.
import { signal } from '@preact/signals';
import { isObject, type JsonObject, member, sameJson } from '../model/json.js';
import { exampleOf, type Operation, requestFor } from '../model/operation.js';
import { initialObject, propertiesOf, type Shape, withoutSecrets } from '../model/shape.js';
import { LANGUAGES, type Language, snippet } from '../model/snippets.js';
import { CopyButton, Scroller, Switch } from '../shared/controls.js';

const language = signal<Language>('curl');

/** The document's example for each required argument that has not been filled in. */
function examplesFor(operation: Operation, shape: Shape, values: JsonObject): JsonObject {
  const required = propertiesOf(shape).filter((property) => property.required);
  const blank = initialObject(required);
  const examples = required.flatMap(({ name }) => {
    const value = member(values, name);
    const isFilled = value !== undefined && !(isObject(value) && sameJson(value, member(blank, name)));
    return isFilled ? [] : [[name, member(exampleOf(operation), name) ?? value ?? name.toUpperCase()]];
  });
  return Object.fromEntries(examples);
}

/** Colours what stands between quotes. That much is the same in all three languages. */
const coloured = (code: string) =>
  code
    .split(/("(?:[^"\\\n]|\\.)*"|'[^'\n{]*')/)
    .map((part, index) => (index % 2 === 0 ? part : <span class="string">{part}</span>));

interface Props {
  operation: Operation;
  shape: Shape;
  values: JsonObject;
  headers?: Record<string, string>;
  /** Whether Run makes this call as a job. */
  isJob: boolean;
}

export function CodePanel({ operation, shape, values, headers, isJob }: Props) {
  const examples = examplesFor(operation, shape, values);
  const shown = withoutSecrets({ ...values, ...examples }, shape) as JsonObject;
  const code = snippet(language.value, operation, { ...requestFor(operation, shown), headers });
  const unfilled = Object.keys(examples).join(', ');
  const differences = [
    unfilled && `The code has an example for what you have not filled in: ${unfilled}.`,
    isJob &&
      'Run makes this call as a job. The code gets a 409 if the tool asks a question, and a 504 if it outlasts its timeout.',
  ].filter(Boolean);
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
      {differences.length > 0 && <footer class="hint">{differences.join(' ')}</footer>}
    </div>
  );
}
