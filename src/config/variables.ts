import { homedir } from 'node:os';
import { basename, dirname, resolve, sep } from 'node:path';
import { isObject } from '../json/json.js';
import { type Path, SettingError } from './source.js';

export type Environment = Record<string, string | undefined>;

const REFERENCE = /\$(\$?)\{([^}]*)\}/g;
const VARIABLE = /^(?:env:)?([A-Za-z_]\w*)(?::-(.*))?$/s;

/** Expands `${…}` in every string, and remembers the variables it used so that their values can be kept secret. */
export class Variables {
  readonly used = new Map<string, string>();

  constructor(
    private readonly environment: Environment,
    private readonly file: string,
  ) {}

  /** `childVariables` names the variables that the config gives to the child whose arguments these are. */
  expand(value: unknown, path: Path = [], childVariables: string[] = []): unknown {
    if (typeof value === 'string') {
      return value.replace(REFERENCE, (whole, escaped, name) => {
        // Programs such as mcp-remote fill in their own arguments from their own environment.
        if (!escaped && childVariables.includes(name) && this.#lookUp(name) === undefined) return whole;
        return escaped ? whole.slice(1) : this.#valueOf(name, path);
      });
    }
    if (Array.isArray(value)) return value.map((item, index) => this.expand(item, [...path, index], childVariables));
    if (!isObject(value)) return value;
    const childVariablesFor = (key: string) => (key === 'args' && isObject(value.env) ? Object.keys(value.env) : []);
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [key, this.expand(item, [...path, key], childVariablesFor(key))]),
    );
  }

  #lookUp(name: string): string | undefined {
    return Object.hasOwn(this.environment, name) ? this.environment[name] : undefined;
  }

  #valueOf(reference: string, path: Path): string {
    if (reference === 'userHome') return homedir();
    if (reference === 'pathSeparator' || reference === '/') return sep;
    if (reference === 'workspaceFolder') return this.#workspace(path);
    if (reference === 'workspaceFolderBasename') return basename(this.#workspace(path));
    const [, name, fallback] = VARIABLE.exec(reference) ?? [];
    if (name === undefined) {
      const instead = reference.replace(/^\w+:/, '').replace(/\W/g, '_').toUpperCase();
      const advice = `Write \${${instead}} and set that environment variable, or $\${…} for the text itself.`;
      throw new SettingError(path, `uses \${${reference}}, which the gateway cannot fill in. ${advice}`);
    }
    if (fallback?.includes('${'))
      throw new SettingError(path, `has a variable in the default of ${name}. Write plain text there.`);
    const value = fallback === undefined ? this.#lookUp(name) : this.#lookUp(name) || fallback;
    if (value === undefined) throw new SettingError(path, `needs the environment variable ${name}, which is not set.`);
    this.used.set(name, value);
    return value;
  }

  /** An editor keeps its config in a folder at the top of the workspace. For any other file, the workspace is unknown. */
  #workspace(path: Path): string {
    const folder = dirname(resolve(this.file));
    if (['.vscode', '.cursor'].includes(basename(folder))) return dirname(folder);
    const advice = 'Write the path itself, or a variable such as ${PROJECT_DIR}.';
    throw new SettingError(path, `uses \${workspaceFolder}, but the file is not in .vscode or .cursor. ${advice}`);
  }
}
