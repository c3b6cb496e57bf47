// Loads configs in the test's own process, as the library does, which is far quicker than a command for each.
import { mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { libraryConfig } from '../../dist/config/load.js';
import { scratchFolder } from '../support/cleanup.js';
import { writeConfig } from '../support/gateway.js';

export function fileNamed(name, content, folder = scratchFolder()) {
  mkdirSync(dirname(join(folder, name)), { recursive: true });
  return writeConfig(content, join(folder, name));
}

export const loadFile = (name, content, env = {}) => libraryConfig(fileNamed(name, content), env);

export const serversOf = ({ servers }) => Object.fromEntries(servers.map((server) => [server.name, server]));
