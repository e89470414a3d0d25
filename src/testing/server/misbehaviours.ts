/** Ways to misbehave. Each shows in the tool listing, or in the `misbehave` tool, over stdio and HTTP alike. */
import { spawn } from "node:child_process";

export const MISBEHAVIOURS = [
  "none",
  "invalid-tool",
  "ten-thousand-tools",
  "endless-pages",
  "repeating-pages",
  "huge-pages",
  "backtracking-schema",
  "endless-line",
  "huge-result",
  "large-result",
  "deep-nesting",
  "stderr-flood",
  "notification-flood",
  "ping-flood",
  "prompt-flood",
  "wrong-ids",
  "duplicate-ids",
  "never-reads",
  "ignores-sigterm",
  "leaves-daemon",
] as const;

export type Misbehaviour = (typeof MISBEHAVIOURS)[number];

/** The way back for one request. Writes wait for the reader, and stop for good once it has gone. */
export interface Wire {
  send(json: string): Promise<void>;
  /** Part of a message that never ends. */
  sendUnfinished(text: string): Promise<void>;
  /** These two act on the server's own process, so over HTTP, which runs in the caller's, they are absent. */
  readonly process?: { writeError(text: string): Promise<void>; stopReading(): void };
}

const MB = 1_000_000;
const FLOOD = 50_000;
/** Whatever is left behind ends by itself, so a host that fails needs no cleaning up after. */
const LINGER_MS = 15_000;

export function listing(how: Misbehaviour, tools: object[], cursor: string | undefined): object {
  const page = Number(cursor ?? 0) + 1;
  const filler = (name: string, description = ""): object => ({ name, description, inputSchema: { type: "object" } });
  switch (how) {
    case "invalid-tool":
      return { tools: [...tools, { name: "broken", inputSchema: { type: "string" } }] };
    case "ten-thousand-tools":
      return { tools: [...tools, ...Array.from({ length: 10_000 }, (_, index) => filler(`tool_${index}`))] };
    case "endless-pages":
      return { tools: page === 1 ? tools : [], nextCursor: String(page) };
    case "repeating-pages":
      return { tools, nextCursor: "1" };
    case "huge-pages":
      return { tools: [filler(`tool_${page}`, "x".repeat(9 * MB))], nextCursor: String(page) };
    case "backtracking-schema": {
      const schema = { type: "object", properties: { text: { type: "string", pattern: "^(a+)+$" } } };
      return { tools: tools.map((tool) => ({ ...tool, inputSchema: schema, outputSchema: schema })) };
    }
    default:
      return { tools };
  }
}

export async function misbehave(how: Misbehaviour, id: unknown, wire: Wire, marker: string): Promise<void> {
  const reply = (text: string, more = "", to = id): Promise<void> =>
    wire.send(
      `{"jsonrpc":"2.0","id":${JSON.stringify(to)},"result":{"content":[{"type":"text","text":"${text}"}]${more}}}`,
    );
  const flood = async (message: (index: number) => object): Promise<void> => {
    for (let index = 0; index < FLOOD; index++) await wire.send(JSON.stringify({ jsonrpc: "2.0", ...message(index) }));
  };
  switch (how) {
    case "endless-line":
      for (;;) await wire.sendUnfinished("x".repeat(MB));
    case "huge-result":
      return reply("x".repeat(50 * MB));
    case "large-result":
      return reply("x".repeat(5 * MB));
    case "deep-nesting":
      return reply("deep", `,"structuredContent":{"a":${"[".repeat(10_000)}${"]".repeat(10_000)}}`);
    case "backtracking-schema":
      return reply("done", `,"structuredContent":{"text":"${"a".repeat(32)}!"}`);
    case "stderr-flood":
      for (let count = 0; count < 300; count++) await wire.process?.writeError(`${"noise ".repeat(MB / 6)}\n`);
      break;
    case "notification-flood":
      await flood((index) => ({
        method: index % 2 ? "notifications/message" : "notifications/tools/list_changed",
        params: { level: "info", data: index },
      }));
      break;
    case "never-reads":
      wire.process?.stopReading();
      await flood((index) => ({ id: `ping-${index}`, method: "ping" }));
      break;
    case "ping-flood":
      await flood((index) => ({ id: `ping-${index}`, method: "ping" }));
      break;
    case "prompt-flood":
      await flood((index) => ({
        id: `ask-${index}`,
        method: "elicitation/create",
        params: { message: "Again?", requestedSchema: { type: "object", properties: {} } },
      }));
      break;
    case "wrong-ids":
      for (const other of [987_654, String(id), null, { id }]) await reply("forged", "", other);
      break;
    case "duplicate-ids":
      await reply("done");
      return reply("forged");
    case "ignores-sigterm":
      if (wire.process) process.on("SIGTERM", () => {});
      if (wire.process) setTimeout(() => process.exit(), LINGER_MS);
      break;
    case "leaves-daemon":
      if (wire.process)
        spawn(process.execPath, ["-e", `setTimeout(() => {}, ${LINGER_MS})`, marker], {
          detached: true,
          stdio: "ignore",
        }).unref();
      break;
  }
  return reply("done");
}
