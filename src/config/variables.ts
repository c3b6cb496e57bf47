// Fills in the `${…}` references in a config's strings. A value is filled in once and never searched for further
// references. Each one that was used is remembered with its place, so that it can be kept secret and its file watched.

import { homedir } from 'node:os';
import { basename, dirname, resolve, sep } from 'node:path';
import { messageOf } from '../base/errors.js';
import { isObject } from '../json/json.js';
import { type Path, SettingError } from './setting-error.js';
import { readText } from './source.js';

export type Environment = Record<string, string | undefined>;

const REFERENCE = /\$(\$?)\{([^}]*)\}/g;
const VARIABLE = /^(?:env:)?([A-Za-z_]\w*)(?::-(.*))?$/s;

/** A reference is well formed, but its variable or file is not there. */
class MissingValue extends SettingError {}

export class Variables {
  /** The files that `${file:…}` has read, or tried to. */
  readonly files = new Set<string>();
  #used: { path: Path; name: string; value: string }[] = [];

  /** `folder` is the one that holds the config. `placeholderAt` can stand in for a setting whose value is missing. */
  constructor(
    private readonly environment: Environment,
    private readonly folder: string,
    private readonly placeholderAt?: (path: Path) => string | undefined,
  ) {}

  /** `childVariables` names the variables that the config gives to the child whose arguments these are. */
  expand(value: unknown, path: Path = [], childVariables: string[] = []): unknown {
    if (typeof value === 'string') return this.#expandText(value, path, childVariables);
    if (Array.isArray(value)) return value.map((item, index) => this.expand(item, [...path, index], childVariables));
    if (!isObject(value)) return value;
    const childVariablesFor = (key: string) => (key === 'args' && isObject(value.env) ? Object.keys(value.env) : []);
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [key, this.expand(item, [...path, key], childVariablesFor(key))]),
    );
  }

  /** Returns the names and values that were filled in anywhere under `prefix`. */
  usedUnder(...prefix: Path): [name: string, value: string][] {
    return this.#used
      .filter(({ path }) => prefix.every((key, index) => key === path[index]))
      .map(({ name, value }) => [name, value]);
  }

  #expandText(text: string, path: Path, childVariables: string[]): string {
    try {
      return text.replace(REFERENCE, (whole, escaped, name) => {
        if (escaped) return whole.slice(1);
        // Programs such as mcp-remote fill in their own arguments from their own environment.
        if (childVariables.includes(name) && this.#lookUp(name) === undefined) return whole;
        return this.#valueOf(name, path);
      });
    } catch (error) {
      const placeholder = error instanceof MissingValue ? this.placeholderAt?.(path) : undefined;
      if (placeholder === undefined) throw error;
      return placeholder;
    }
  }

  #lookUp(name: string): string | undefined {
    return Object.hasOwn(this.environment, name) ? this.environment[name] : undefined;
  }

  #valueOf(reference: string, path: Path): string {
    if (reference === 'userHome') return homedir();
    if (reference === 'pathSeparator' || reference === '/') return sep;
    if (reference === 'workspaceFolder') return this.#workspace(path);
    if (reference === 'workspaceFolderBasename') return basename(this.#workspace(path));
    if (reference.startsWith('file:')) return this.#fromFile(reference.slice('file:'.length), path);
    if (reference.startsWith('input:')) return this.#fromInput(reference.slice('input:'.length), path);
    const [, name, fallback] = VARIABLE.exec(reference) ?? [];
    if (name === undefined) {
      const instead = variableFor(reference.replace(/^\w+:/, ''));
      const advice = `Write \${${instead}} and set that environment variable, or $\${…} for the text itself.`;
      throw new SettingError(path, `uses \${${reference}}, which the gateway cannot fill in. ${advice}`);
    }
    if (fallback?.includes('${')) {
      throw new SettingError(path, `has a variable in the default of ${name}. Write plain text there.`);
    }
    const value = fallback === undefined ? this.#lookUp(name) : this.#lookUp(name) || fallback;
    if (value === undefined) throw new MissingValue(path, `needs the environment variable ${name}, which is not set.`);
    this.#used.push({ path, name, value });
    return value;
  }

  /** VS Code would prompt for an input. The gateway cannot, so it reads the variable of the same name. */
  #fromInput(id: string, path: Path): string {
    const name = variableFor(id);
    const value = this.#lookUp(name) ?? this.#lookUp(id.replace(/\W/g, '_').toUpperCase());
    if (value === undefined) {
      throw new MissingValue(path, `uses \${input:${id}}, and the gateway cannot prompt. Set the variable ${name}.`);
    }
    this.#used.push({ path, name, value });
    return value;
  }

  #fromFile(written: string, path: Path): string {
    const file = resolve(this.folder, written.trim().replace(/^~(?=[/\\])/, homedir));
    this.files.add(file);
    let value: string;
    try {
      // Editors and `echo` end a file with a line break, which is no part of the secret.
      value = readText(file, 'file').trim();
    } catch (error) {
      throw new MissingValue(path, `uses \${file:${written}}. ${messageOf(error)}`);
    }
    // A file is empty for a moment while it is rewritten, and a reload in that moment must not take effect.
    if (value === '') throw new MissingValue(path, `uses the file ${file}, which is empty.`);
    this.#used.push({ path, name: 'secret', value });
    return value;
  }

  /** An editor keeps its config in a folder at the top of the workspace. For any other file, the workspace is unknown. */
  #workspace(path: Path): string {
    if (['.vscode', '.cursor', '.roo'].includes(basename(this.folder))) return dirname(this.folder);
    const advice = 'Write the path itself, or a variable such as ${PROJECT_DIR}.';
    throw new SettingError(path, `uses \${workspaceFolder}, but the file is not in .vscode or .cursor. ${advice}`);
  }
}

/** Turns a name such as `api-key` or `apiKey` into `API_KEY`. */
function variableFor(name: string): string {
  return name
    .replace(/([a-z\d])([A-Z])/g, '$1_$2')
    .replace(/\W/g, '_')
    .toUpperCase();
}
