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

function section({ path, properties, required }) {
  const variant = properties.type?.const;
  const settings = Object.entries(properties).filter(([name]) => !(variant && name === 'type'));
  const rows = settings.map(([name, { default: usual, description }]) => {
    const shown = usual === undefined || typeof usual === 'object' ? '' : `\`${usual}\``;
    return `| \`${name}\` | ${required.includes(name) ? 'required' : shown} | ${description} |`;
  });
  const title = path ? `${path.replaceAll('<', '\\<')}${variant ? `, of type ${variant}` : ''}` : 'Top level';
  const inner = settings.flatMap(([name, schema]) => groupsIn(schema, path ? `${path}.${name}` : name));
  return [
    `## ${title}\n\n| Setting | Default | Meaning |\n|---|---|---|\n${rows.join('\n')}\n`,
    ...inner.map(section),
  ].join('\n');
}

export const settingsTables = (schema) => groupsIn(schema, '').map(section).join('\n');
