import { Agent, type AgentOptions } from "node:http";
import type { Duplex } from "node:stream";
import type { Connect } from "./dial.js";

/** An HTTP agent whose every connection comes from `connect`. It never resolves or dials anything itself. */
export function agentFor(connect: Connect, options: AgentOptions): Agent {
  const createConnection = (_options: unknown, done: (error: unknown, socket?: Duplex) => void): void => {
    connect().then((socket) => done(null, Object.assign(socket, { allowHalfOpen: false }).resume()), done);
  };
  return Object.assign(new Agent({ keepAlive: true, ...options }), { createConnection });
}
