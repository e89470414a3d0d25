/** The base64 in a result: images, audio and blobs, and their copies in structured content. It passes whole or not at all. */
import { isRecord } from "../base/values.js";
import type { ContentBlock, ToolResult } from "./messages.js";

const NOT_BASE64 = /[^A-Za-z0-9+/=\r\n]/;
/** A shorter string is cheap, and may be an ordinary word. */
const SHORTEST_COPY = 256;
/** Each long string in structured content is compared with this many blocks at most. */
const MOST_ORIGINALS = 16;

type Change = (base64: string) => string;

export function base64Of(block: ContentBlock): string | undefined {
  if (block.type === "image" || block.type === "audio") return block.data;
  return block.type === "resource" ? block.resource.blob : undefined;
}

function withBase64(block: ContentBlock, base64: string): ContentBlock {
  return (
    block.type === "resource" ? { ...block, resource: { ...block.resource, blob: base64 } } : { ...block, data: base64 }
  ) as ContentBlock;
}

/** The result with all of its base64 changed. It is the same object if there is none. */
export function mapMedia(result: ToolResult, change: Change): ToolResult {
  const originals = result.content
    .map(base64Of)
    .filter((base64) => base64 !== undefined)
    .slice(0, MOST_ORIGINALS);
  if (originals.length === 0 && result.structuredContent === undefined) return result;
  const isMedia = (text: string, key: string, holder: Record<string, unknown>): boolean => {
    if (text.length < SHORTEST_COPY) return false;
    const labelled = (key === "data" && "mimeType" in holder) || (key === "blob" && "uri" in holder);
    return originals.includes(text) || (labelled && !NOT_BASE64.test(text));
  };
  const visit = (value: unknown): unknown => {
    if (!isRecord(value) && !Array.isArray(value)) return value;
    const holder = value as Record<string, unknown>;
    let copy: Record<string, unknown> | undefined;
    for (const key of Object.keys(holder)) {
      const item = holder[key];
      const changed = typeof item === "string" && isMedia(item, key, holder) ? change(item) : visit(item);
      if (Object.is(changed, item)) continue;
      copy ??= (Array.isArray(value) ? [...value] : { ...value }) as Record<string, unknown>;
      copy[key] = changed;
    }
    return copy ?? value;
  };
  const structuredContent = visit(result.structuredContent);
  if (originals.length === 0 && Object.is(structuredContent, result.structuredContent)) return result;
  const content = result.content.map((block) => {
    const base64 = base64Of(block);
    return base64 === undefined ? block : withBase64(block, change(base64));
  });
  return { ...result, content, ...(structuredContent !== undefined && { structuredContent }) };
}

/** Structured content as a reader wants it: with a note in the place of each piece of media. */
export function structuredWithNotes(result: ToolResult): unknown {
  return mapMedia(result, (base64) => `[${Buffer.byteLength(base64, "base64")} bytes of media]`).structuredContent;
}

/** Puts back the base64 of `original`, in the places that are empty in `value`. */
export function refilled(value: unknown, original: unknown, check: Change): unknown {
  if (value === "" && typeof original === "string") return original && check(original);
  if (value === original) return value;
  if (Array.isArray(value) && Array.isArray(original))
    return value.map((item, index) => refilled(item, original[index], check));
  if (!isRecord(value) || !isRecord(original)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, refilled(item, original[key], check)]));
}

/** Text that was cut loses the base64 that it ends in, since a part of that is of no use to anyone. */
export function withoutUnfinishedBase64(text: string): string {
  let start = text.length;
  while (start > 0 && /[A-Za-z0-9+/]/.test(text.charAt(start - 1))) start--;
  const run = text.slice(start);
  const isBase64 = run.length >= SHORTEST_COPY && /[A-Z]/.test(run) && /[a-z]/.test(run) && /[\d+/]/.test(run);
  return isBase64 || text.endsWith(";base64,", start) ? text.slice(0, start) : text;
}
