// Resolves what the config says of one tool, from the tool's own settings and those of its server.

import { memoised } from '../base/lazy.js';
import type { ServerConfig } from './config.js';
import type { ErrorRule, ResultForm, ToolSettings } from './schema.js';

const settingsByTool = memoised(({ tools }: ServerConfig) => new Map(Object.entries(tools)));

export interface ToolConfig extends Omit<ToolSettings, 'errorWhen'> {
  timeout: number;
  cost: number;
  coerce: boolean;
  unlistedArguments: boolean;
  result: ResultForm;
  /** Each argument's value as JSON text. */
  fixed: Record<string, string>;
  /** `builtIn` says whether the built-in rules for errors sent as successes apply, beside the configured `rules`. */
  errorWhen: { builtIn: boolean; rules: ErrorRule[] };
}

/** The settings that the config gives this tool itself. A tool may be named `constructor`. */
export const ownSettings = (server: ServerConfig, name: string): ToolSettings => settingsByTool(server).get(name) ?? {};

export function toolConfig(server: ServerConfig, name: string): ToolConfig {
  const own = ownSettings(server, name);
  const rules = own.errorWhen === false ? [] : [own.errorWhen || [], server.errorWhen || []].flat();
  return {
    ...own,
    timeout: own.timeout ?? server.timeout,
    cost: own.cost ?? server.cost ?? 0,
    coerce: own.coerce ?? server.coerce,
    unlistedArguments: own.unlistedArguments ?? server.unlistedArguments,
    result: own.result ?? server.result ?? 'default',
    fixed: own.fixed ?? {},
    errorWhen: { builtIn: own.errorWhen !== false && server.errorWhen !== false, rules },
  };
}
