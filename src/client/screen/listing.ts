import type { GateError } from "../../base/errors.js";
import { isRecord } from "../../base/values.js";
import type { ToolExtras } from "../../policy/pins.js";
import { BOUNDS, formatBytes, measureJson, overLimit } from "../bounds.js";
import { admitPrompt, admitTemplate, admitTool } from "./definitions.js";
import type { RawResult } from "./dialect.js";

export const LISTS = {
  "tools/list": { member: "tools", noun: "tool", admit: admitTool },
  "prompts/list": { member: "prompts", noun: "prompt", admit: admitPrompt },
  "resources/templates/list": { member: "resourceTemplates", noun: "template", admit: admitTemplate },
} as const;

export type ListMethod = keyof typeof LISTS;

/** Follows one listing across its pages: keeps it within bounds and drops what is not valid. */
export class ListingScreen {
  readonly extras: ToolExtras[] = [];
  dropped = 0;
  /** The shortest life that the server gave any page. */
  ttlMs: number | undefined;
  readonly #names = new Set<string>();
  readonly #cursors = new Set<string>();
  #bytes = 0;
  #values = 0;
  readonly #list: (typeof LISTS)[ListMethod];

  constructor(method: ListMethod) {
    this.#list = LISTS[method];
  }

  expiresIn(ttlMs: unknown): void {
    if (typeof ttlMs === "number") this.ttlMs = Math.min(Math.max(ttlMs, 0), this.ttlMs ?? Infinity);
  }

  page(result: RawResult): RawResult {
    const { member } = this.#list;
    const { nextCursor, [member]: items, ...rest } = result;
    const offered: unknown[] = Array.isArray(items) ? items : [];
    this.#count(result, offered.length);
    const page = { ...rest, [member]: offered.flatMap((item) => this.#admit(item) ?? []) };
    // A cursor that comes round again would lead to the same pages for ever.
    if (typeof nextCursor !== "string" || this.#cursors.has(nextCursor)) return page;
    if (this.#cursors.add(nextCursor).size >= BOUNDS.pagesPerListing)
      throw this.#past(`limit of ${BOUNDS.pagesPerListing} pages`);
    return { ...page, nextCursor };
  }

  #count(result: RawResult, items: number): void {
    if (this.#names.size + items > BOUNDS.toolsPerListing)
      throw this.#past(`limit of ${BOUNDS.toolsPerListing} ${this.#list.noun}s`);
    const json = JSON.stringify(result);
    this.#bytes += Buffer.byteLength(json);
    if (this.#bytes > BOUNDS.bytesPerListing) throw this.#past(`size limit of ${formatBytes(BOUNDS.bytesPerListing)}`);
    this.#values += measureJson(Buffer.from(json)).values;
    if (this.#values > BOUNDS.valuesPerListing) throw this.#past(`limit of ${BOUNDS.valuesPerListing} JSON values`);
  }

  #past(limit: string): GateError {
    const { noun } = this.#list;
    return overLimit(`a ${noun} list past the ${limit}`, `Configure the server to offer fewer ${noun}s.`);
  }

  #admit(offered: unknown): object | undefined {
    const admitted = isRecord(offered) ? this.#list.admit(offered) : undefined;
    if (admitted === undefined) this.dropped++;
    if (admitted === undefined || this.#names.has(admitted.key)) return undefined;
    this.#names.add(admitted.key);
    if (admitted.extras) this.extras.push(admitted.extras);
    return admitted.definition;
  }
}
