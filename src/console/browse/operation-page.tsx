// One tool or route: what it is, a form to try it, the code for that call, and the result.
import { signal } from '@preact/signals';
import { Play } from 'lucide-preact';
import { useMemo, useState } from 'preact/hooks';
import { ArgumentsForm } from '../form/arguments-form.js';
import type { FieldError } from '../model/gateway.js';
import { type JsonObject, sameJson } from '../model/json.js';
import { serverScreen } from '../model/location.js';
import {
  argumentsShape,
  type Operation,
  pathErrorsIn,
  requestFor,
  resultShape,
  vendorHeadersOf,
} from '../model/operation.js';
import { Run, runsAsJob } from '../model/run.js';
import { initialObject, propertiesOf } from '../model/shape.js';
import { RunPanel } from '../result/run-panel.js';
import { CopyButton, LongText } from '../shared/controls.js';
import { useTitle } from '../shared/hooks.js';
import { VendorToken } from '../shared/sign-in.js';
import { CodePanel } from './code-panel.js';
import { Badges, Endpoints, isDestructive } from './facts.js';
import { ResultType } from './result-type.js';

interface Draft {
  values: JsonObject;
  /** The JSON as it was typed, while that is the latest edit. */
  text?: string;
  run?: Run;
  /** The values that `run` was given. */
  ranWith?: JsonObject;
}

/** By screen. A draft outlives its page, so that a call goes on while another tool is looked at. */
const drafts = signal<Record<string, Draft>>({});

export function OperationPage({ operation }: { operation: Operation }) {
  const { name, server, screen, spec, isRoute } = operation;
  const shape = useMemo(() => argumentsShape(operation), [operation]);
  const blank = useMemo(() => ({ values: initialObject(propertiesOf(shape)) }), [shape]);
  const [pathErrors, setPathErrors] = useState<FieldError[]>([]);
  const [skipsCache, setSkipsCache] = useState(false);
  useTitle(name);

  const draft: Draft = drafts.value[screen] ?? blank;
  const update = (change: Partial<Draft>) => {
    drafts.value = { ...drafts.value, [screen]: { ...draft, ...change } };
  };
  const state = draft.run?.state.value;
  const isRunning = state?.is === 'running';
  const headers = skipsCache ? { 'Cache-Control': 'no-cache' } : undefined;

  function run() {
    const errors = pathErrorsIn(operation, draft.values);
    setPathErrors(errors);
    if (errors.length > 0 || isRunning) return;
    const request = { ...requestFor(operation, draft.values), headers };
    // Typed JSON goes as it is, so that the gateway can refuse what parsing would hide, such as a name given twice.
    if (draft.text !== undefined && !isRoute) request.body = draft.text;
    update({ run: new Run(operation, request), ranWith: draft.values });
  }

  return (
    <article class="operation">
      <header>
        {server && (
          <a class="eyebrow" href={`#${serverScreen(server)}`}>
            {server}
          </a>
        )}
        <div class="title-row">
          <h1>{name}</h1>
          <Badges operation={operation} />
          <CopyButton label="Copy link" text={() => location.href} />
        </div>
        <p class="prose">
          <LongText text={spec.description ?? spec.summary ?? ''} limit={600} />
        </p>
        <Endpoints operation={operation} />
      </header>
      <VendorToken server={server} headers={vendorHeadersOf(operation)} />
      <div class="workbench">
        <div class="stack">
          <ArgumentsForm
            title="Arguments"
            shape={shape}
            values={draft.values}
            errors={[...pathErrors, ...((state?.is === 'failed' && state.problem.errors) || [])]}
            onChange={(values, text) => update({ values, text })}
            onSubmit={run}
          >
            <button type="submit" class={isDestructive(operation) ? 'danger' : 'primary'} aria-disabled={isRunning}>
              <Play /> Run
            </button>
            {spec['x-cache-ttl'] !== undefined && (
              <label class="check">
                <input type="checkbox" checked={skipsCache} onChange={() => setSkipsCache(!skipsCache)} />
                Skip the cache
              </label>
            )}
          </ArgumentsForm>
          <ResultType shape={resultShape(operation)} description={spec.responses['200']?.description} />
        </div>
        <div class="stack">
          {draft.run && (
            <RunPanel
              key={draft.run.startedAt}
              run={draft.run}
              isOutdated={!sameJson(draft.ranWith, draft.values)}
              onRerun={(run) => update({ run })}
            />
          )}
          <CodePanel
            operation={operation}
            shape={shape}
            values={draft.values}
            headers={headers}
            isJob={draft.run?.asJob ?? runsAsJob(operation)}
          />
        </div>
      </div>
    </article>
  );
}
