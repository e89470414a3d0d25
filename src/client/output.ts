/** Holds a result to `maxOutputBytes`. Everything that a host would receive counts, not only the text. */
import { cutToBytes } from "../redact/cut.js";
import { UNSAFE_CHARACTERS } from "../redact/redactor.js";
import { BOUNDS } from "./bounds.js";
import type { ContentBlock, ToolResult } from "./messages.js";

export const ORIGINAL_BYTES = "soba-gate/originalBytes";

export interface BoundedResult {
  readonly result: ToolResult;
  readonly originalBytes: number;
  readonly truncated: boolean;
}

/** Redacts, then bounds. What lies far past the budget is dropped unread, since redacting it could stall the gateway. */
export function redactAndBound(
  raw: ToolResult,
  written: number | undefined,
  redact: (result: ToolResult) => ToolResult,
): BoundedResult {
  const budget = written ?? BOUNDS.outputBytes;
  const originalBytes = bytesOf(raw);
  const worthReading = budget + 8 * UNSAFE_CHARACTERS;
  if (originalBytes <= worthReading) {
    const redacted = redact(raw);
    return boundResult(redacted, budget, redacted === raw ? originalBytes : undefined);
  }
  const readable = headOf(blocksOf(raw), worthReading);
  const wasCut = bytesOf({ content: readable }) > worthReading - UNSAFE_CHARACTERS;
  const head = redact({ content: readable, isError: raw.isError });
  const content = head.content.map((block) =>
    block === head.content.at(-1) && block.type === "text" && wasCut
      ? { ...block, text: block.text.slice(0, -UNSAFE_CHARACTERS) }
      : block,
  );
  return boundResult({ ...head, content }, budget, originalBytes);
}

export function boundResult(
  whole: ToolResult,
  written: number | undefined,
  originalBytes = bytesOf(whole),
): BoundedResult {
  const budget = written ?? BOUNDS.outputBytes;
  const { content, structuredContent, isError, _meta } = whole;
  const result: ToolResult = { content };
  if (isError !== undefined) result.isError = isError;
  if (originalBytes <= budget) {
    const meta = foreignMeta(_meta);
    if (structuredContent !== undefined) result.structuredContent = structuredContent;
    if (meta) result._meta = meta;
    return { result, originalBytes, truncated: false };
  }

  const marker = `\n[MCP output truncated to ${budget} bytes from ${originalBytes} bytes]`;
  const kept = headOf(blocksOf(whole), budget - marker.length);
  const last = kept.at(-1);
  if (last?.type === "text") last.text += marker;
  else kept.push({ type: "text", text: marker.slice(0, budget) });
  return {
    result: { ...result, content: kept, _meta: { [ORIGINAL_BYTES]: originalBytes } },
    originalBytes,
    truncated: true,
  };
}

function bytesOf({ content, structuredContent, _meta }: ToolResult): number {
  let bytes = Math.max(content.length - 1, 0);
  for (const part of [structuredContent, foreignMeta(_meta)]) if (part !== undefined) bytes += jsonBytes(part);
  for (const block of content) bytes += sizeOf(block);
  return bytes;
}

/** Half an object is not an object, so in a result that is cut, structured content goes on as text. */
function blocksOf({ content, structuredContent }: ToolResult): ContentBlock[] {
  return structuredContent === undefined
    ? content
    : [...content, { type: "text", text: JSON.stringify(structuredContent) }];
}

function headOf(blocks: readonly ContentBlock[], budget: number): ContentBlock[] {
  const kept: ContentBlock[] = [];
  let left = budget;
  for (const block of blocks) {
    if (left <= 0) break;
    const size = sizeOf(block);
    if (block.type !== "text" && size < left) {
      kept.push(block);
      left -= size + 1;
      continue;
    }
    const whole = textOf(block, size);
    const text = cutToBytes(whole, left);
    kept.push({ type: "text", text });
    if (text.length < whole.length) break;
    left -= Buffer.byteLength(text) + 1;
  }
  return kept;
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
  return Buffer.byteLength(JSON.stringify(value));
}

/** The protocol's own keys describe the hop that we just made, and ours are not a server's to set. */
function foreignMeta(meta: ToolResult["_meta"]): ToolResult["_meta"] {
  const entries = Object.entries(meta ?? {}).filter(([key]) => !/^(io\.modelcontextprotocol|soba-gate)\//.test(key));
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
