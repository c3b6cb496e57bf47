/** A page with the part between `<!-- name -->` and `<!-- end of name -->` replaced. */
export function withMarkedPart(page, name, text) {
  return page.replace(
    new RegExp(`(<!-- ${name} -->\n).*(<!-- end of ${name} -->)`, 's'),
    (_, open, close) => open + text + close,
  );
}
