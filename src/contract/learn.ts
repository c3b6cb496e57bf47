// Learns result types from recorded calls. Each recorded result is turned into a body by the code that serves it, so a
// learnt type describes what a caller gets under the same config.
import { GatewayError } from '../base/errors.js';
import type { Catalog } from '../catalog/catalog.js';
import { isObject } from '../json/json.js';
import type { Endpoint } from '../openapi/endpoint.js';
import {
  BLOCK_PER_ROW,
  declaredType,
  EXTRA_BLOCKS,
  LEARNT,
  saysAtMostList,
  withExtraBlocks,
} from '../openapi/result-type.js';
import type { RecordedResult } from '../recording/files.js';
import { applyResultForm } from '../results/form.js';
import { routeResult } from '../results/route-result.js';
import { shapeText } from '../results/shape.js';
import { type Bundle, bundle } from '../schema/bundle.js';
import { inferSchema, textsIn } from './infer.js';

const DESCRIPTION =
  'Learnt from recorded results. A field may also be null or absent, and there may be others that no recording showed.';

interface Sample {
  args: unknown;
  body: unknown;
  /** Whether the body is an array only because the result had several blocks, or none. */
  isBlockList: boolean;
}

/** A result that is an error, or may be one, says nothing of the type of the others. */
async function sampleOf(
  { tool, route }: Endpoint,
  { args, result }: RecordedResult,
  { info }: Catalog,
  maxDepth: number,
) {
  const form = route?.result ?? tool.settings.result;
  try {
    const shaped = await shapeText(result, tool, info, maxDepth);
    if (shaped.unshareable) return [];
    const final = route ? routeResult(route, tool, shaped, args) : applyResultForm(shaped, tool, form, args);
    const body = JSON.parse(final.body.toString());
    const { content, structuredContent } = result.fields;
    const blocks =
      structuredContent || typeof form === 'object' ? undefined : (content as unknown[] | undefined)?.length;
    return [{ args: args.value, body, isBlockList: blocks !== 1 && Array.isArray(body) && body.length === blocks }];
  } catch (error) {
    if (error instanceof GatewayError) return [];
    throw error;
  }
}

function learnType(samples: Sample[]): Bundle {
  const recorded = { texts: textsIn(samples), argumentTexts: textsIn(samples.map(({ args }) => args)) };
  const blockPerRow = samples.some(({ isBlockList }) => isBlockList);
  const hasExtraBlocks = samples.some(({ body }) => isObject(body) && EXTRA_BLOCKS in body);
  const bodies = samples.map(({ body }) => {
    if (isObject(body)) delete body[EXTRA_BLOCKS];
    return blockPerRow && !Array.isArray(body) ? [body] : body;
  });
  const marks = { description: DESCRIPTION, [LEARNT]: true, ...(blockPerRow && { [BLOCK_PER_ROW]: true }) };
  const type = bundle({ ...inferSchema(bodies, recorded), ...marks });
  return hasExtraBlocks ? withExtraBlocks(type) : type;
}

/** Gives a type to each endpoint that declares none and has recorded results. */
export async function learnTypes(
  catalogs: readonly Catalog[],
  endpoints: readonly Endpoint[],
  calls: RecordedResult[],
  maxDepth: number,
): Promise<Map<Endpoint, Bundle>> {
  const types = new Map<Endpoint, Bundle>();
  for (const endpoint of endpoints.filter((one) => saysAtMostList(declaredType(one)?.root))) {
    const { server, name } = endpoint.tool;
    const catalog = catalogs.find(({ config }) => config.name === server) as Catalog;
    const own = calls.filter((call) => call.server === server && call.tool === name);
    const samples = (await Promise.all(own.map((call) => sampleOf(endpoint, call, catalog, maxDepth)))).flat();
    if (samples.length > 0) types.set(endpoint, learnType(samples));
  }
  return types;
}
