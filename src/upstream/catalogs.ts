import { setTimeout as sleep } from 'node:timers/promises';
import type { Notice } from '../base/events.js';
import { buildCatalog, type Catalog, type ToolList } from '../catalog/catalog.js';
import { toolFindings } from '../catalog/findings.js';
import type { ServerConfig } from '../config/config.js';
import type { Limits } from '../config/schema.js';

/** A long list is examined a piece at a time, so that calls do not wait for it. */
const EXAMINE_STEP = { tools: 50, pauseMs: 40 };

/** The catalogs of one server: one for each list that its sessions have read, under its present config. */
export class Catalogs {
  /** Resolves when every finding about the latest list has been reported. */
  examined = Promise.resolve();
  #built = new WeakMap<ToolList, Catalog>();
  #examining: Catalog | undefined;

  constructor(
    private config: ServerConfig,
    private readonly limits: Limits,
  ) {}

  of(list: ToolList): Catalog {
    let catalog = this.#built.get(list);
    if (!catalog) {
      catalog = buildCatalog(list, this.config, this.limits.nesting);
      this.#built.set(list, catalog);
    }
    return catalog;
  }

  adopt(config: ServerConfig): void {
    this.config = config;
    this.#built = new WeakMap();
  }

  /** Reports the findings about each of a catalog's tools in the background. It stops early if a newer catalog is examined. */
  examine(catalog: Catalog, report: (finding: Notice) => void): void {
    this.#examining = catalog;
    this.examined = (async () => {
      const isLong = catalog.allTools.size > EXAMINE_STEP.tools;
      for (const [index, tool] of [...catalog.allTools.values()].entries()) {
        if (isLong && index % EXAMINE_STEP.tools === 0) await sleep(EXAMINE_STEP.pauseMs);
        if (catalog !== this.#examining) return;
        toolFindings(tool).forEach(report);
      }
    })();
  }
}
