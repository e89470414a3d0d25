/**
 * Holds a result to `maxOutputBytes`. Everything that a host would receive counts, not only the text.
 * Where no limit is written (`written` is undefined), the default applies to all but media.
 */
import { stringifyExact } from "../base/json.js";
import { cutToBytes } from "../redact/cut.js";
import { UNSAFE_CHARACTERS } from "../redact/redactor.js";
import { MASK } from "../redact/secret.js";
import { BOUNDS } from "./bounds.js";
import { base64Of, mapMedia, refilled, structuredWithNotes, withoutUnfinishedBase64 } from "./media.js";
import type { ContentBlock, ToolResult } from "./messages.js";

export const ORIGINAL_BYTES = "soba-gate/originalBytes";

export interface BoundedResult {
  readonly result: ToolResult;
  readonly originalBytes: number;
  readonly truncated: boolean;
}

type Redact = (result: ToolResult) => ToolResult;

/**
 * Redacts, then bounds. What lies far past the budget is dropped unread, since redacting it could stall the gateway.
 * Media meets only `redactKnown`: in enough base64, any guess finds something.
 */
export function redactAndBound(
  raw: ToolResult,
  written: number | undefined,
  redact: Redact,
  redactKnown: Redact = redact,
): BoundedResult {
  const size = measure(raw, written);
  const worthReading = (written ?? BOUNDS.outputBytes) + 8 * UNSAFE_CHARACTERS;
  if (size.counted <= worthReading) {
    const redacted = redactAroundMedia(raw, redact, redactKnown);
    return bound(redacted, written, redacted === raw ? size : measure(redacted, written));
  }
  const { kept, cutAt } = headOf(blocksOf(raw), worthReading, written);
  const head = redactAroundMedia({ content: kept, isError: raw.isError }, redact, redactKnown);
  const content = withText(head.content, cutAt, (text) => text.slice(0, -UNSAFE_CHARACTERS));
  return cutResult({ ...head, content }, written, size.bytes);
}

export function boundResult(whole: ToolResult, written: number | undefined): BoundedResult {
  return bound(whole, written, measure(whole, written));
}

/** The start of a result that is too large, and a marker that says so. `room` is how much of the limit it may take. */
export function cutResult(
  whole: ToolResult,
  written: number | undefined,
  originalBytes: number,
  room = written ?? BOUNDS.outputBytes,
): BoundedResult {
  const budget = written ?? BOUNDS.outputBytes;
  const marker = `\n[MCP output truncated to ${budget} bytes from ${originalBytes} bytes]`;
  const { kept, cutAt } = headOf(blocksOf(whole), room - marker.length, written);
  const head = withText(kept, cutAt, withoutUnfinishedBase64);
  const content: ContentBlock[] =
    head.at(-1)?.type === "text"
      ? withText(head, head.length - 1, (text) => text + marker)
      : [...head, { type: "text", text: marker.slice(0, budget) }];
  const { isError } = whole;
  const result = { content, ...(isError !== undefined && { isError }), _meta: { [ORIGINAL_BYTES]: originalBytes } };
  return { result, originalBytes, truncated: true };
}

function bound(whole: ToolResult, written: number | undefined, { bytes, counted }: Size): BoundedResult {
  if (counted > (written ?? BOUNDS.outputBytes)) return cutResult(whole, written, bytes);
  const { _meta, ...rest } = whole;
  const meta = foreignMeta(_meta);
  const result = meta ? { ...rest, _meta: meta } : rest;
  return { result, originalBytes: bytes, truncated: false };
}

/** A mask would corrupt media, so media that holds a credential is left out whole. */
function redactAroundMedia(raw: ToolResult, redact: Redact, redactKnown: Redact): ToolResult {
  const bare = mapMedia(raw, () => "");
  if (bare === raw) return redact(raw);
  const check = (text: string): string => {
    const [block] = redactKnown({ content: [{ type: "text", text }] }).content;
    return block?.type === "text" && block.text === text ? text : MASK;
  };
  const result = refilled(redact(bare), raw, check) as ToolResult;
  const content = result.content.map(
    (block): ContentBlock =>
      base64Of(block) === MASK ? { type: "text", text: `[${block.type} omitted: it holds a credential]` } : block,
  );
  return { ...result, content };
}

interface Size {
  readonly bytes: number;
  /** What the budget applies to. */
  readonly counted: number;
}

function measure(result: ToolResult, written: number | undefined): Size {
  let mediaBytes = 0;
  const {
    content,
    structuredContent,
    _meta,
    isError: _isError,
    ...others
  } = mapMedia(result, (base64) => {
    mediaBytes += base64.length;
    return "";
  });
  let bytes = Math.max(content.length - 1, 0);
  for (const part of [structuredContent, foreignMeta(_meta)]) if (part !== undefined) bytes += jsonBytes(part);
  if (Object.keys(others).length > 0) bytes += jsonBytes(others);
  for (const block of content) bytes += sizeOf(block);
  return { bytes: bytes + mediaBytes, counted: written === undefined ? bytes : bytes + mediaBytes };
}

/**
 * Half an object is not an object, so in a result that is cut, structured content goes on as text, unless the content
 * says the same. Content of at least a third of its size is taken to repeat it.
 */
function blocksOf(result: ToolResult): ContentBlock[] {
  const { content, structuredContent } = result;
  if (structuredContent === undefined) return content;
  const text = stringifyExact(structuredWithNotes(result));
  const contentBytes = content.reduce((sum, block) => sum + sizeOf(block) - (base64Of(block)?.length ?? 0), 0);
  return 3 * contentBytes >= Buffer.byteLength(text) ? content : [...content, { type: "text", text }];
}

/** The blocks that fit, and the index of the one that fits only in part. */
function headOf(
  blocks: readonly ContentBlock[],
  budget: number,
  written: number | undefined,
): { kept: ContentBlock[]; cutAt?: number } {
  const exempt = written === undefined ? exemptMedia(blocks, budget / 2) : { blocks: new Set(), bytes: 0 };
  const kept: ContentBlock[] = [];
  let cutAt: number | undefined;
  let left = budget - exempt.bytes;
  for (const block of blocks) {
    if (exempt.blocks.has(block)) kept.push(block);
    if (exempt.blocks.has(block) || left <= 0 || cutAt !== undefined) continue;
    const size = sizeOf(block);
    if (block.type !== "text" && size < left) {
      kept.push(block);
      left -= size + 1;
      continue;
    }
    const whole = textOf(block, size);
    const text = cutToBytes(whole, left);
    if (text.length < whole.length) cutAt = kept.length;
    kept.push({ type: "text", text });
    left -= Buffer.byteLength(text) + 1;
  }
  return { kept, cutAt };
}

/** Media is kept wherever it stands, so room for its other fields is set aside before the text takes it all. */
function exemptMedia(blocks: readonly ContentBlock[], room: number): { blocks: Set<ContentBlock>; bytes: number } {
  const exempt = { blocks: new Set<ContentBlock>(), bytes: 0 };
  for (const block of blocks) {
    const base64 = base64Of(block);
    const bytes = base64 === undefined ? Infinity : sizeOf(block) - base64.length + 1;
    if (exempt.bytes + bytes > room) continue;
    exempt.blocks.add(block);
    exempt.bytes += bytes;
  }
  return exempt;
}

function withText(blocks: ContentBlock[], at: number | undefined, change: (text: string) => string): ContentBlock[] {
  return blocks.map((block, index) =>
    index === at && block.type === "text" ? { ...block, text: change(block.text) } : block,
  );
}

function textOf(block: ContentBlock, size: number): string {
  if (block.type === "text") return block.text;
  if (block.type === "resource" && block.resource.text !== undefined) return block.resource.text;
  return `[${block.type} omitted: its ${size} bytes do not fit in maxOutputBytes]`;
}

function sizeOf(block: ContentBlock): number {
  const { type: _type, text, data, ...rest } = block as { type: string; text?: string; data?: string };
  return Buffer.byteLength(text ?? "") + (data?.length ?? 0) + (Object.keys(rest).length > 0 ? jsonBytes(rest) : 0);
}

function jsonBytes(value: unknown): number {
  return Buffer.byteLength(stringifyExact(value));
}

/** The protocol's own keys describe the hop that we just made, and ours are not a server's to set. */
export function foreignMeta(meta: ToolResult["_meta"]): ToolResult["_meta"] {
  if (!meta) return undefined;
  const entries = Object.entries(meta).filter(([key]) => !/^(io\.modelcontextprotocol|soba-gate)\//.test(key));
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
