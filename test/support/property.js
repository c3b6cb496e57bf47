import fc from 'fast-check';

/** Checks a property with a fixed seed. The last argument is the predicate. */
export function forAll(...parts) {
  fc.assert(fc.property(...parts), { seed: 1, numRuns: 500 });
}

export const textOf = (pieces, maxLength = 12) =>
  fc.array(fc.constantFrom(...pieces), { maxLength, size: 'max' }).map((chosen) => chosen.join(''));

/** A text with a few characters replaced by one of the pieces. */
export const damaged = (texts, pieces) =>
  fc
    .tuple(texts, fc.nat(), fc.nat(3), fc.constantFrom('', ...pieces))
    .map(
      ([text, at, cut, piece]) =>
        text.slice(0, at % (text.length + 1)) + piece + text.slice((at % (text.length + 1)) + cut),
    );
