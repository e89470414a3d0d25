import { isSpecType } from "@modelcontextprotocol/client";
import { isRecord } from "../../config/values.js";
import type { ToolDefinition } from "../../policy/pins.js";
import { BOUNDS, formatBytes, measureJson, overLimit } from "../bounds.js";
import type { RawResult } from "./dialect.js";

const FEWER_TOOLS = "Configure the server to offer fewer tools.";

/** Follows one `tools/list` across its pages: keeps it within bounds and drops the tools that are not valid. */
export class ListingScreen {
  dropped = 0;
  /** The shortest life that the server gave any page. */
  ttlMs: number | undefined;
  readonly #names = new Set<string>();
  readonly #cursors = new Set<string>();
  #bytes = 0;
  #values = 0;

  expiresIn(ttlMs: unknown): void {
    if (typeof ttlMs === "number") this.ttlMs = Math.min(Math.max(ttlMs, 0), this.ttlMs ?? Infinity);
  }

  page(result: RawResult): RawResult {
    const { nextCursor, tools, ...rest } = result;
    const offered: unknown[] = Array.isArray(tools) ? tools : [];
    this.#count(result, offered.length);
    const page = { ...rest, tools: offered.flatMap((tool) => this.#admit(tool) ?? []) };
    // A cursor that comes round again would lead to the same pages for ever.
    if (typeof nextCursor !== "string" || this.#cursors.has(nextCursor)) return page;
    if (this.#cursors.add(nextCursor).size >= BOUNDS.pagesPerListing) {
      throw overLimit(`a tool list past the limit of ${BOUNDS.pagesPerListing} pages`, FEWER_TOOLS);
    }
    return { ...page, nextCursor };
  }

  #count(result: RawResult, tools: number): void {
    if (this.#names.size + tools > BOUNDS.toolsPerListing) {
      throw overLimit(`a tool list past the limit of ${BOUNDS.toolsPerListing} tools`, FEWER_TOOLS);
    }
    const json = JSON.stringify(result);
    this.#bytes += Buffer.byteLength(json);
    if (this.#bytes > BOUNDS.bytesPerListing) {
      throw overLimit(`a tool list past the size limit of ${formatBytes(BOUNDS.bytesPerListing)}`, FEWER_TOOLS);
    }
    this.#values += measureJson(Buffer.from(json)).values;
    if (this.#values > BOUNDS.valuesPerListing) {
      throw overLimit(`a tool list past the limit of ${BOUNDS.valuesPerListing} JSON values`, FEWER_TOOLS);
    }
  }

  #admit(offered: unknown): ToolDefinition | undefined {
    const tool = definitionOf(offered);
    if (tool === undefined) this.dropped++;
    if (tool === undefined || this.#names.has(tool.name)) return undefined;
    this.#names.add(tool.name);
    return tool;
  }
}

/** Keeps only the fields that we pass on, so that what is pinned is all that a model can be shown. */
function definitionOf(offered: unknown): ToolDefinition | undefined {
  const { name, title, description, inputSchema, outputSchema, annotations } = (offered ?? {}) as RawResult;
  const schema = inputSchema ?? {};
  const tool = {
    name,
    ...(title != null && { title }),
    ...(description != null && { description }),
    // Tools with no arguments often come with `{}` or no schema at all.
    inputSchema: isRecord(schema) ? { type: "object", ...schema } : schema,
    // Older revisions allow only an object here. We never run this schema, so another kind is not worth the tool.
    ...((outputSchema as RawResult | undefined)?.type === "object" && { outputSchema }),
    ...(annotations != null && { annotations }),
  };
  const valid = isSpecType.Tool(tool) && tool.name !== "" && tool.name.length <= BOUNDS.toolNameLength;
  return valid ? (tool as ToolDefinition) : undefined;
}
