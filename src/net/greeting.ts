/** Tells from a client's first bytes which protocol it speaks, and for TLS, which host it asks for. */
import type { Socket } from "node:net";

export type Greeting =
  | { readonly protocol: "tls"; readonly name: string | undefined }
  | { readonly protocol: "http"; readonly method: string; readonly target: string }
  | { readonly protocol: "other" | "malformed" };

const LONGEST_GREETING = 64 * 1024;
const [HANDSHAKE_RECORD, CLIENT_HELLO, SERVER_NAME_EXTENSION] = [0x16, 1, 0];

/** Reads no more than it needs, and puts it all back. Undefined if the client leaves first. */
export function readGreeting(socket: Socket): Promise<Greeting | undefined> {
  return new Promise((resolve) => {
    let bytes = Buffer.alloc(0);
    const finish = (greeting: Greeting | undefined): void => {
      socket.off("data", onData).off("end", onEnd).off("close", onEnd).pause();
      if (greeting) socket.unshift(bytes);
      resolve(greeting);
    };
    const onEnd = (): void => finish(undefined);
    const onData = (chunk: Buffer): void => {
      bytes = Buffer.concat([bytes, chunk]);
      const greeting = classify(bytes);
      if (greeting || bytes.length > LONGEST_GREETING) finish(greeting ?? { protocol: "malformed" });
    };
    if (socket.destroyed || socket.readableEnded) return resolve(undefined);
    socket.on("data", onData).on("end", onEnd).on("close", onEnd).resume();
  });
}

/** Undefined while more bytes are needed. */
export function classify(bytes: Buffer): Greeting | undefined {
  if (bytes[0] === HANDSHAKE_RECORD && (bytes[1] ?? 3) === 3) return classifyTls(bytes);
  const [line = "", content = ""] =
    /^[\r\n]*([\t\r\x20-\x7e\x80-\xff]*)/.exec(bytes.toString("latin1", 0, LONGEST_GREETING)) ?? [];
  // Text with no line end may yet turn out to be a request line. A binary protocol shows itself at once.
  if (line.length === bytes.length) return undefined;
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
