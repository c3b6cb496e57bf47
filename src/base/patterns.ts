/** Matches names against patterns in which `*` stands for any run of characters. It never backtracks. */
export function matcher(patterns: readonly string[]): (name: string) => boolean {
  const split = patterns.map((pattern) => pattern.split('*'));
  return (name) => split.some((parts) => matches(parts, name));
}

function matches(parts: string[], name: string): boolean {
  const first = parts[0] as string;
  if (parts.length === 1) return name === first;
  if (!name.startsWith(first)) return false;
  let at = first.length;
  for (let index = 1; index < parts.length - 1; index++) {
    const part = parts[index] as string;
    const found = name.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  const last = parts.at(-1) as string;
  return name.length - last.length >= at && name.endsWith(last);
}
