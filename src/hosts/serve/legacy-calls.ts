/** Tool calls in the legacy protocol, taken before the SDK sees them: its dispatch costs more than the call path itself. */
import type { JSONRPCMessage, RequestId, Transport } from "@modelcontextprotocol/server";
import type { ToolResult } from "../../client/messages.js";
import { isRecord } from "../../config/values.js";
import type { Round } from "./rounds.js";

export type Answering = (call: Round["call"], progressToken: unknown, signal: AbortSignal) => Promise<ToolResult>;

export class LegacyCalls {
  readonly #transport: Transport;
  readonly #answer: Answering;
  readonly #open = new Map<unknown, AbortController>();
  /** Slow to make, and as good as new if it never fired. */
  #spare: AbortController | undefined;

  constructor(transport: Transport, answer: Answering) {
    this.#transport = transport;
    this.#answer = answer;
  }

  /** Anything irregular is left to the SDK, which has the error for it. */
  takes(message: JSONRPCMessage): boolean {
    if (!("method" in message) || !isRecord(message.params)) return false;
    const { name, arguments: args = {}, _meta, requestId } = message.params;
    if (message.method === "notifications/cancelled") this.#open.get(requestId)?.abort();
    const isCall = message.method === "tools/call" && "id" in message && typeof name === "string" && isRecord(args);
    if (isCall) void this.#run(message.id, { name, arguments: args }, _meta?.progressToken);
    return isCall;
  }

  async #run(id: RequestId, call: Round["call"], progressToken: unknown): Promise<void> {
    const controller = this.#spare ?? new AbortController();
    this.#spare = undefined;
    this.#open.set(id, controller);
    const outcome = await this.#answer(call, progressToken, controller.signal).then(
      (result) => ({ result }),
      ({ code, message }) => ({ error: { code, message } }),
    );
    this.#open.delete(id);
    if (controller.signal.aborted) return;
    this.#spare = controller;
    await this.#transport.send({ jsonrpc: "2.0", id, ...outcome } as JSONRPCMessage);
  }
}
