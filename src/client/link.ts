import type { Transport } from "@modelcontextprotocol/client";
import type { GateError } from "../errors.js";

/** One way to reach one server: a process's pipes, or an HTTP endpoint. */
export interface Link {
  readonly transport: Transport;
  /** The cause behind a failure, where the link knows better than the SDK: an exit code, an HTTP status. */
  explain(error: unknown): Promise<GateError | undefined>;
  close(): Promise<void>;
}
