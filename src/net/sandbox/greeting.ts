/** Tells from a client's first bytes which protocol it speaks, and for TLS, which host it asks for. */
import { METHODS } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import type { Reader } from "../splice.js";

export type Greeting =
  | { readonly protocol: "tls"; readonly name: string | undefined }
  | { readonly protocol: "http"; readonly method: string; readonly target: string }
  | { readonly protocol: "other" | "malformed" };

const LONGEST_GREETING = 64 * 1024;
const HANDSHAKE_RECORD = 0x16;
const CLIENT_HELLO = 1;
const SERVER_NAME_EXTENSION = 0;

const PAUSE_MS = 20;
const OVERLONG_REQUEST = /^[\r\n]*([A-Z-]{1,32}[ \t]+(\S+[ \t]*\S{0,8})?)?$/;

/**
 * Reads no more than it needs, and puts it back. Undefined if the client leaves without a word.
 *
 * A client may send text with no line end and wait for an answer. With `sendAhead`, such text is passed on at a pause,
 * and may then no longer turn out to be HTTP, whose host would have gone unchecked.
 */
export async function readGreeting(client: Reader, sendAhead?: (text: Buffer) => void): Promise<Greeting | undefined> {
  let bytes = Buffer.alloc(0);
  let sent = 0;
  for (;;) {
    const next = client.read();
    if (sendAhead && !looksUnfinished(bytes) && (await Promise.race([next, sleep(PAUSE_MS, "pause")])) === "pause") {
      sendAhead(bytes.subarray(sent));
      sent = bytes.length;
    }
    const chunk = await next;
    if (!chunk && bytes.length === 0) return undefined;
    if (chunk) bytes = Buffer.concat([bytes, chunk]);
    const greeting = classify(bytes) ?? (chunk && bytes.length <= LONGEST_GREETING ? undefined : unfinished(bytes));
    if (!greeting) continue;
    client.putBack(bytes.subarray(sent));
    return sent > 0 && greeting.protocol === "http" ? { protocol: "malformed" } : greeting;
  }
}

/** Whether this is how a TLS hello or an ordinary request starts, so that more is sure to follow. */
function looksUnfinished(bytes: Buffer): boolean {
  const start = bytes.toString("latin1", 0, 16);
  return (
    bytes[0] === HANDSHAKE_RECORD ||
    METHODS.some((method) => `${method} `.startsWith(start.slice(0, method.length + 1)))
  );
}

function unfinished(bytes: Buffer): Greeting {
  const overlong =
    bytes.length > LONGEST_GREETING && OVERLONG_REQUEST.test(bytes.toString("latin1", 0, LONGEST_GREETING));
  return { protocol: overlong || bytes[0] === HANDSHAKE_RECORD ? "malformed" : "other" };
}

/** Undefined while more bytes are needed. */
export function classify(bytes: Buffer): Greeting | undefined {
  if (bytes[0] === HANDSHAKE_RECORD && (bytes[1] ?? 3) === 3) return classifyTls(bytes);
  const [line = "", content = ""] =
    /^[\r\n]*([\t\r\x20-\x7e\x80-\xff]*)/.exec(bytes.toString("latin1", 0, LONGEST_GREETING)) ?? [];
  // Text with no line end may yet turn out to be a request line. A binary protocol shows itself at once.
  if (line.length === Math.min(bytes.length, LONGEST_GREETING)) return undefined;
  const [method = "", target = "", version = ""] = content.trim().split(/[ \t]+/);
  return version.startsWith("HTTP/1.") ? { protocol: "http", method, target } : { protocol: "other" };
}

/** A hello may be spread over several records, which is a known way to hide the name from a filter. */
function classifyTls(bytes: Buffer): Greeting | undefined {
  const fragments: Buffer[] = [];
  for (let at = 0; at + 5 <= bytes.length && bytes[at] === HANDSHAKE_RECORD; at += 5 + bytes.readUInt16BE(at + 3)) {
    fragments.push(bytes.subarray(at + 5, at + 5 + bytes.readUInt16BE(at + 3)));
  }
  const hello = Buffer.concat(fragments);
  if (hello.length < 4 || hello.length < 4 + hello.readUIntBE(1, 3)) return undefined;
  try {
    const names = hello[0] === CLIENT_HELLO ? serverNames(hello.subarray(4, 4 + hello.readUIntBE(1, 3))) : undefined;
    return names && names.length <= 1 ? { protocol: "tls", name: names[0] } : { protocol: "malformed" };
  } catch {
    return { protocol: "malformed" };
  }
}

function serverNames(hello: Buffer): string[] {
  const afterRandom = hello.subarray(34);
  const [, afterSession] = field(afterRandom, 1);
  const [, afterCiphers] = field(afterSession, 2);
  const [, afterCompression] = field(afterCiphers, 1);
  const names: string[] = [];
  let [extensions] = afterCompression.length > 0 ? field(afterCompression, 2) : [afterCompression];
  while (extensions.length > 0) {
    const [body, rest] = field(extensions.subarray(2), 2);
    let [list] = extensions.readUInt16BE(0) === SERVER_NAME_EXTENSION ? field(body, 2) : [body.subarray(0, 0)];
    while (list.length > 0) {
      const [name, others] = field(list.subarray(1), 2);
      names.push(name.toString("latin1"));
      list = others;
    }
    extensions = rest;
  }
  return names;
}

/** Splits off a value that its length precedes. */
function field(bytes: Buffer, lengthBytes: number): [value: Buffer, rest: Buffer] {
  const end = lengthBytes + bytes.readUIntBE(0, lengthBytes);
  if (end > bytes.length) throw new RangeError("A field runs past its end.");
  return [bytes.subarray(lengthBytes, end), bytes.subarray(end)];
}
