/**
 * The commonest request, without the SDK: a tool call on pipes, in the legacy protocol, with no progress wanted.
 * It has no envelope and no further rounds, and the SDK's bookkeeping for those costs more than all of our checks.
 */
import { type JSONRPCMessage, ProtocolError, specTypeSchemas } from "@modelcontextprotocol/client";
import type { Deadline } from "./deadline.js";
import type { ToolResult } from "./messages.js";

/** Far above the SDK's own ids, and still within 32 bits. */
const FIRST_ID = 1_000_000_000;

export class DirectCalls {
  readonly #send: (message: JSONRPCMessage) => Promise<void>;
  readonly #waiting = new Map<unknown, { resolve(result: unknown): void; reject(error: unknown): void }>();
  #nextId = FIRST_ID;
  #closed = false;

  constructor(send: (message: JSONRPCMessage) => Promise<void>) {
    this.#send = send;
  }

  async call(params: { name: string; arguments: unknown }, deadline: Deadline): Promise<ToolResult> {
    if (this.#closed) throw closedError();
    const id = this.#nextId++;
    try {
      const result = await new Promise((resolve, reject) => {
        this.#waiting.set(id, { resolve, reject });
        deadline.onEnd = (reason) => {
          this.#send({
            jsonrpc: "2.0",
            method: "notifications/cancelled",
            params: { requestId: id, reason: reason.message },
          }).catch(() => {});
          reject(reason);
        };
        this.#send({ jsonrpc: "2.0", id, method: "tools/call", params }).catch(reject);
      });
      return validated(result);
    } finally {
      this.#waiting.delete(id);
    }
  }

  /** Whether the reply was for one of ours. */
  takes(reply: JSONRPCMessage): boolean {
    const waiting = "id" in reply ? this.#waiting.get(reply.id) : undefined;
    if ("error" in reply) waiting?.reject(new ProtocolError(reply.error.code, reply.error.message, reply.error.data));
    else if ("result" in reply) waiting?.resolve(reply.result);
    return waiting !== undefined;
  }

  close(): void {
    this.#closed = true;
    for (const { reject } of this.#waiting.values()) reject(closedError());
  }
}

function validated(result: unknown): ToolResult {
  const { value, issues } = specTypeSchemas.CallToolResult["~standard"].validate(result) as {
    value?: unknown;
    issues?: readonly { message: string }[];
  };
  if (issues) throw new Error(`The result of the call is not valid: ${issues[0]?.message}`);
  return value as ToolResult;
}

function closedError(): Error {
  return new Error("The connection closed.");
}
