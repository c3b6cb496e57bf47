// A plain call, which is what the console's code makes too. It is read as a stream of events, for the tool's progress.
import { type GatewayRequest, ProblemError, send } from './gateway.js';
import type { Operation } from './operation.js';
import { PAGE_TYPE, type Result, readResult } from './result.js';

export interface Progress {
  progress?: number;
  total?: number;
  message?: string;
}

interface Options {
  signal?: AbortSignal;
  onProgress?(progress: Progress): void;
}

/** A last line with no end is left out, because the stream broke off in it. */
async function* linesOf({ body }: Response): AsyncGenerator<string> {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let begun = '';
  for (let chunk = await reader?.read(); chunk?.value !== undefined; chunk = await reader?.read()) {
    const lines = chunk.value.split('\n');
    lines[0] = begun + lines[0];
    begun = lines.pop() as string;
    yield* lines;
  }
}

/** The response that the call would have had with no stream. The gateway writes its headers as comments. */
async function responseIn(stream: Response, type: string, { onProgress }: Options): Promise<Response> {
  const headers = new Headers({ 'content-type': type });
  let event = '';
  for await (const line of linesOf(stream)) {
    const [, name, value] = /^: ([\w-]+) (.+)/.exec(line) ?? [];
    if (name && value) headers.set(name, value);
    if (line.startsWith('event: ')) event = line.slice('event: '.length);
    if (!line.startsWith('data: ')) continue;
    const data = line.slice('data: '.length);
    if (event === 'result') return new Response(data, { headers });
    if (event === 'error') throw new ProblemError(JSON.parse(data));
    if (event === 'progress') onProgress?.(JSON.parse(data));
  }
  throw new ProblemError({ title: 'No result', detail: 'The response ended before its result came.' });
}

export async function call(operation: Operation, request: GatewayRequest, options: Options = {}): Promise<Result> {
  const startedAt = performance.now();
  const ask = (accept: string) =>
    send({ ...request, headers: { ...request.headers, accept } }, { signal: options.signal });
  const isPaged = operation.spec['x-paged'];
  const type = isPaged ? PAGE_TYPE : 'application/json';
  // A route names its next page in `Link`, which a stream does not have.
  const response =
    isPaged && operation.isRoute
      ? await ask('application/json')
      : await responseIn(await ask(`text/event-stream, ${type};q=0.5`), type, options);
  return readResult(response, { operation, request, ms: performance.now() - startedAt });
}
