/** JSON-RPC as text. What a tool takes and gives keeps every digit; the protocol's own numbers are doubles. */
import type { JSONRPCMessage } from "@modelcontextprotocol/client";
import { holdsExact, parseExact } from "../base/json.js";
import { isRecord, parseJson } from "../base/values.js";

/** The objects in a line or body, which may be a batch. There are none if it is not JSON. */
export function parseObjects(json: string): Record<string, unknown>[] {
  // Trimming also takes off a byte order mark.
  const text = json.trim();
  const objects = objectsIn(parseJson(text, parseExact));
  if (!holdsExact(objects)) return objects;
  return objectsIn(JSON.parse(text)).map((plain, index) => {
    const { params, result } = objects[index] ?? {};
    // Numbers stay exact only in results, arguments and a form's answers. Listings use doubles, as their pins do.
    if (isRecord(result) && ("content" in result || "structuredContent" in result)) plain.result = result;
    if (isRecord(params) && isRecord(plain.params)) {
      for (const field of ["arguments", "inputResponses"]) if (field in params) plain.params[field] = params[field];
    }
    return plain;
  });
}

export function parseMessages(json: string): JSONRPCMessage[] {
  return parseObjects(json).filter(({ jsonrpc }) => jsonrpc === "2.0") as JSONRPCMessage[];
}

/** Some servers give back every id as a string. Those are read as numbers, until the server has sent a numeric id. */
export class ReplyIds {
  #keepsNumbers = false;

  restore(message: JSONRPCMessage): JSONRPCMessage {
    if ("method" in message) return message;
    const { id } = message;
    this.#keepsNumbers ||= typeof id === "number";
    return !this.#keepsNumbers && typeof id === "string" && /^\d+$/.test(id) ? { ...message, id: Number(id) } : message;
  }
}

function objectsIn(value: unknown): Record<string, unknown>[] {
  return (Array.isArray(value) ? value : [value]).filter(isRecord);
}
