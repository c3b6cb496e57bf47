// Turns the config's JSON Schema into the tables of docs/config.md.

const branches = (schema) => schema.anyOf?.flatMap(branches) ?? schema.oneOf?.flatMap(branches) ?? [schema];

/** The objects with named settings that a setting holds, directly or under names of the user's choice. */
function groupsIn(schema, path) {
  return branches(schema).flatMap((branch) => {
    if (branch.properties) return [{ path, properties: branch.properties, required: branch.required ?? [] }];
    return typeof branch.additionalProperties === 'object'
      ? groupsIn(branch.additionalProperties, `${path}.<name>`)
      : [];
  });
}

/** A group and all that are inside it, each with its title and the rows of its table. */
function tablesOf({ path, properties, required }) {
  const variant = properties.type?.const;
  const settings = Object.entries(properties).filter(([name]) => !(variant && name === 'type'));
  const rows = settings.map(([name, { default: usual, description }]) => {
    const shown = usual === undefined || typeof usual === 'object' ? '' : `\`${usual}\``;
    return `| \`${name}\` | ${required.includes(name) ? 'required' : shown} | ${description} |`;
  });
  const title = path ? `${path.replaceAll('<', '\\<')}${variant ? `, of type ${variant}` : ''}` : 'Top level';
  const inner = settings.flatMap(([name, schema]) => groupsIn(schema, path ? `${path}.${name}` : name));
  return [{ title, rows: rows.join('\n') }, ...inner.flatMap(tablesOf)];
}

/** Where several places take the same settings, their table is given once. */
export function settingsTables(schema) {
  const titlesByRows = new Map();
  for (const { title, rows } of groupsIn(schema, '').flatMap(tablesOf)) {
    titlesByRows.set(rows, [...(titlesByRows.get(rows) ?? []), title]);
  }
  const sections = [...titlesByRows].map(([rows, [title, ...others]]) => {
    const also = others.length > 0 ? `Likewise ${others.join(' and ')}.\n\n` : '';
    return `## ${title}\n\n${also}| Setting | Default | Meaning |\n|---|---|---|\n${rows}\n`;
  });
  return sections.join('\n');
}
