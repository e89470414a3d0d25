/** Not yet safe to print: this is a result, and the caller knows where it goes. */
import type { ContentBlock } from "./messages.js";
export function textOf(block: ContentBlock): string {
  if (block.type === "text") return block.text;
  if (block.type === "resource") return block.resource.text ?? `[resource ${block.resource.uri}]`;
  if (block.type === "resource_link") return `[resource ${block.uri}]`;
  return `[${block.type} ${block.mimeType}, ${Buffer.byteLength(block.data, "base64")} bytes]`;
}
