import type { JSONRPCMessage, RequestId, Transport } from "@modelcontextprotocol/client";
import { GateError, type RpcError } from "../base/errors.js";
import { BOUNDS } from "./bounds.js";

/** On a server's request: the `relatedRequestId` of the request whose response carried it. JSON holds no symbol. */
export const CARRIED_BY = Symbol("carried by");

/** One way to reach one server: a process's pipes, or an HTTP endpoint. */
export interface Link {
  readonly transport: Transport;
  /** The cause behind a failure, where the link knows better than the SDK: an exit code, an HTTP status. */
  explain(error: unknown): Promise<GateError | undefined>;
  close(): Promise<void>;
}

export function stoppedError(): GateError {
  return new GateError("not_running", "The server was stopped.", "Start it and call again.");
}

/** Fails one request, or all when the id is unknown. A server cannot forge this: JSON holds no class instance. */
export function refusedReply(id: RequestId | undefined, why: GateError): JSONRPCMessage {
  return { jsonrpc: "2.0", id, error: { code: -32603, message: why.message, data: why } };
}

export function serverError({ code, message, data }: RpcError): GateError {
  const whole = { code, message, ...(data !== undefined && { data }) };
  return new GateError(
    "server_error",
    `The server answered with error ${code}: ${message}`,
    "Check the request against the server's documentation.",
    JSON.stringify(whole).length <= BOUNDS.errorLength ? whole : undefined,
  );
}
