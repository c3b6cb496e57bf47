// An error in one setting, which load.ts turns into a message that names the line or the flag.

export type Path = readonly PropertyKey[];

/** An error in one setting. The message continues a sentence that starts with the name of the setting. */
export class SettingError extends Error {
  constructor(
    readonly path: Path,
    message: string,
  ) {
    super(message);
  }
}

/** Throws a SettingError for the setting at `path` within one block of the file. */
export type Fail = (message: string, ...path: string[]) => never;

export function failAt(...block: Path): Fail {
  return (message, ...path) => {
    throw new SettingError([...block, ...path], message);
  };
}
