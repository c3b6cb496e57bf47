// A run, from its progress and questions to its result or its error.
import { ExternalLink, Square } from 'lucide-preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import { ArgumentsForm } from '../form/arguments-form.js';
import type { Problem } from '../model/gateway.js';
import { asText, isObject, type Json, type JsonObject } from '../model/json.js';
import { type AnswerAction, type Question, Run, type RunState } from '../model/run.js';
import { identify } from '../model/session.js';
import { propertiesOf, shapeOf } from '../model/shape.js';
import { Badge, Notice } from '../shared/controls.js';
import { count, duration } from '../shared/format.js';
import { useAction, useClock } from '../shared/hooks.js';
import { Blocks } from './blocks.js';
import { ResultCard } from './result-card.js';

function defaultsOf(properties: ReturnType<typeof propertiesOf>): JsonObject {
  const filled = properties.filter(({ shape }) => shape.schema.default !== undefined);
  return Object.fromEntries(filled.map(({ name, shape }) => [name, shape.schema.default ?? null]));
}

/** An upstream chose the address, so only a web address becomes a link. */
function Link({ url }: { url: string }) {
  if (!/^https?:\/\//i.test(url)) return <code>{url}</code>;
  return (
    <a href={url} target="_blank" rel="noreferrer">
      {url} <ExternalLink />
    </a>
  );
}

/** What a server gave with its error. That may be links which a person must open before the call can succeed. */
function ErrorData({ data }: { data: Json }) {
  if (!isObject(data) || !Array.isArray(data.elicitations)) return <Blocks blocks={[data]} />;
  return data.elicitations.filter(isObject).map(({ message = '', url = '' }, index) => (
    <p key={index} class="prose">
      {asText(message)} <Link url={asText(url)} />
    </p>
  ));
}

function QuestionForm({ run, question }: { run: Run; question: Question }) {
  const { message, requestedSchema, url } = question;
  const shape = useMemo(() => shapeOf(requestedSchema, Object(requestedSchema)), [question.id]);
  // A question's form starts with its defaults filled in, as the protocol asks.
  const [values, setValues] = useState(() => defaultsOf(propertiesOf(shape)));
  const { problem, perform } = useAction();
  const errors = useMemo(
    () => problem?.errors?.map(({ pointer, detail }) => ({ pointer: pointer.replace(/^\/content/, ''), detail })) ?? [],
    [problem],
  );
  const answer = (action: AnswerAction) =>
    perform(() => run.answer(question, action, action === 'accept' && requestedSchema ? values : undefined));
  const decline = (
    <button type="button" onClick={() => answer('decline')}>
      Decline
    </button>
  );
  return (
    <>
      <Notice tone="info" title="The tool asks">
        <p class="prose">{message}</p>
        {url && <Link url={url} />}
        {!requestedSchema && (
          <p class="buttons">
            <button type="button" class="primary" onClick={() => answer('accept')}>
              Continue
            </button>
            {decline}
          </p>
        )}
      </Notice>
      {requestedSchema && (
        <ArgumentsForm
          title="Your answer"
          shape={shape}
          values={values}
          errors={errors}
          onChange={(next) => setValues(next)}
          onSubmit={() => answer('accept')}
        >
          <button type="submit" class="primary">
            Answer
          </button>
          {decline}
        </ArgumentsForm>
      )}
      {problem && errors.length === 0 && <Notice tone="bad" title={problem.detail} />}
    </>
  );
}

function Running({ run, state }: { run: Run; state: Extract<RunState, { is: 'running' }> }) {
  const { question, problem } = state;
  const seconds = Math.floor((useClock(500) - run.startedAt) / 1000);
  const { progress, total, message } = state.progress ?? {};
  const steps = progress === undefined ? '' : total ? `${count(progress)} of ${count(total)}` : count(progress);
  return (
    <>
      <div class="card">
        <header>
          <h2>{question ? 'Waiting for your answer' : 'Running'}</h2>
          <span class="muted">{seconds > 0 && duration(seconds * 1000)}</span>
          <button type="button" onClick={() => run.cancel()}>
            <Square /> Cancel
          </button>
        </header>
        {(!question || problem) && (
          <div class="body">
            <progress aria-label="Progress" {...(total ? { value: progress, max: total } : {})} />
            <p class="muted" role="status">
              {problem ? `${problem.detail} Still trying.` : [steps, message].filter(Boolean).join(' · ')}
            </p>
          </div>
        )}
      </div>
      {question && <QuestionForm key={question.id} run={run} question={question} />}
    </>
  );
}

const OUTCOMES = {
  'not-run': 'The tool did not run.',
  ran: 'The tool ran.',
  unknown: 'The tool may have run. Check before you repeat a write.',
};

/** The failures of a plain call that a job does not have, each with the label of the button that starts one. */
const JOB_OFFERS: Record<string, string> = {
  'input-required': 'Run again, and answer its question',
  'upstream-timeout': 'Run again as a job, which may take longer',
};

function Failure({ problem, onRunAsJob }: { problem: Problem; onRunAsJob?: () => void }) {
  const { title, detail, status, code, content, upstreamError, requestId, retryAfter } = problem;
  const offer = onRunAsJob && code && !upstreamError && JOB_OFFERS[code];
  // If the key or JWT has run out, the page then offers to sign in again.
  useEffect(() => {
    if (status === 401) identify();
  }, []);
  // A failure that is not the gateway's own says nothing of whether the call arrived.
  const outcome = problem.outcome ?? (code ? undefined : 'unknown');
  // The detail already quotes the text of a tool's error, unless that is long.
  const blocks = content?.filter((block) => !(isObject(block) && detail.includes(String(block.text)))) ?? [];
  return (
    <div class="card failure" role="alert">
      <header>
        <h2>{title}</h2>
        {status && <Badge tone="bad">{[status, code].join(' ')}</Badge>}
      </header>
      <div class="body">
        <p class="prose">{detail}</p>
        <Blocks blocks={blocks.map((block) => (isObject(block) && block.text) || block)} />
        {upstreamError?.data !== undefined && <ErrorData data={upstreamError.data} />}
        <p class="muted">
          {outcome && OUTCOMES[outcome]} {retryAfter ? `Try again in ${duration(retryAfter * 1000)}. ` : ''}
          {requestId && `Request ${requestId}.`}
        </p>
        {offer && (
          <button type="button" onClick={onRunAsJob}>
            {offer}
          </button>
        )}
      </div>
    </div>
  );
}

interface Props {
  run: Run;
  /** Whether the form, and so the code, now holds other arguments than the run had. */
  isOutdated: boolean;
  onRerun(run: Run): void;
}

export function RunPanel({ run, isOutdated, onRerun }: Props) {
  const panel = useRef<HTMLElement>(null);
  const state = run.state.value;
  const hasFieldErrors = state.is === 'failed' && state.problem.errors !== undefined;
  // Under a long form, or on a phone, the panel would be out of sight. An error in a field is shown at the field.
  useEffect(() => {
    const show = () => panel.current?.scrollIntoView({ block: 'nearest' });
    const timer = hasFieldErrors ? undefined : setTimeout(show, state.is === 'running' ? 300 : 0);
    return () => clearTimeout(timer);
  }, [state.is, state.is === 'running' && state.question?.id]);
  return (
    <section ref={panel} class="stack" aria-label="Result">
      {isOutdated && !hasFieldErrors && <Notice tone="info" title="The arguments have changed since this run" />}
      {state.is === 'running' && <Running run={run} state={state} />}
      {state.is === 'done' && <ResultCard run={run} result={state.result} />}
      {state.is === 'failed' && (
        <Failure
          problem={state.problem}
          onRunAsJob={run.asJob ? undefined : () => onRerun(new Run(run.operation, run.request, true))}
        />
      )}
      {state.is === 'cancelled' && (
        <Notice tone="warn" title="Cancelled">
          <p>What the tool had already done is not undone.</p>
        </Notice>
      )}
    </section>
  );
}
