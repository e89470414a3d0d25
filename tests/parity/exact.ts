// Numbers are compared as they stand on the wire. Here one that a double would change is the string "#<its digits>".
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { deserializeMessage, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[-+.\deE]*/g;
const MARKED = /"#(-?\d[-+.\deE]*)"/g;

const fromWire = (text) =>
  text.replace(STRING_OR_NUMBER, (token) =>
    token[0] === '"' || String(Number(token)) === token ? token : `"#${token}"`,
  );
const toWire = (text) => text.replace(MARKED, "$1");

export const toLibrary = (value) =>
  JSON.parse(JSON.stringify(value), (_key, item) =>
    typeof item === "string" && /^#-?\d+$/.test(item) ? BigInt(item.slice(1)) : item,
  );

export const fromLibrary = (value) =>
  JSON.parse(
    JSON.stringify(value, function (key, item) {
      return this[key] instanceof Number ? `#${String(this[key])}` : item;
    }),
  );

/** The SDK's own stdio transport gives no way to the text. This reads and checks messages as that one does. */
export function stdioTransport({ command, args, cwd, env }) {
  const child = spawn(command, args, { cwd, env, stdio: ["pipe", "pipe", "ignore"] });
  const closed = once(child, "close");
  const transport = {
    async start() {
      closed.then(() => transport.onclose?.());
      createInterface({ input: child.stdout }).on("line", (line) => {
        try {
          transport.onmessage(deserializeMessage(fromWire(line)));
        } catch (error) {
          transport.onerror?.(error);
        }
      });
    },
    send: async (message) => void child.stdin.write(`${toWire(JSON.stringify(message))}\n`),
    async close() {
      child.kill();
      await closed;
    },
  };
  return transport;
}

export function httpTransport(url) {
  return new StreamableHTTPClientTransport(new URL(url), {
    async fetch(target, init) {
      const response = await fetch(target, { ...init, body: init.body && toWire(init.body) });
      let partial = "";
      const byLine = new TransformStream({
        transform(chunk, output) {
          const lines = (partial + chunk).split(/(?<=\n)/);
          partial = chunk.endsWith("\n") ? "" : lines.pop();
          for (const line of lines) output.enqueue(line.startsWith("data:") ? fromWire(line) : line);
        },
        flush: (output) => output.enqueue(fromWire(partial)),
      });
      const body = response.body?.pipeThrough(new TextDecoderStream()).pipeThrough(byLine);
      return new Response(body?.pipeThrough(new TextEncoderStream()), response);
    },
  });
}
