/** Matches names against patterns in which `*` stands for any run of characters. It never backtracks. */
export function matcher(patterns: readonly string[]): (name: string) => boolean {
  const split = patterns.map((pattern) => pattern.split('*'));
  return (name) => split.some((parts) => matchesParts(parts, name));
}

/** Whether a name is made of these parts in order, with any text between them. */
export function matchesParts(parts: string[], name: string): boolean {
  const [first, last] = [parts[0] as string, parts.at(-1) as string];
  if (parts.length === 1) return name === first;
  let at = first.length;
  for (const part of parts.slice(1, -1)) {
    const found = name.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return name.startsWith(first) && name.length - last.length >= at && name.endsWith(last);
}
