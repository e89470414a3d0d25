/** HTTP/1.1 over sockets that we have dialled. Not `node:http`: Bun 1.3 ignores its agents, and dials by itself. */
import type { IncomingHttpHeaders } from "node:http";
import { pipeline, type Readable, type Transform } from "node:stream";
import { constants, createBrotliDecompress, createUnzip } from "node:zlib";
import request from "undici/lib/api/api-request.js";
import Pool from "undici/lib/dispatcher/pool.js";
import { VERSION } from "../base/version.js";
import type { Connect } from "./tcp.js";

export type { Pool };

export interface Outgoing {
  readonly method?: string;
  readonly headers?: ConstructorParameters<typeof Headers>[0];
  readonly body?: string | URLSearchParams | null;
  readonly signal?: AbortSignal | null;
}

/** A reply. It reads as its body, decoded, so a reader's limit counts decoded bytes. */
export interface Incoming extends Readable {
  readonly statusCode: number;
  readonly headers: IncomingHttpHeaders;
  readonly headersDistinct: NodeJS.Dict<string[]>;
}

/** Shorter than servers keep an idle connection, so that we seldom reuse a socket that the server is closing. */
const IDLE_MS = 4_000;
const MOST_ENCODINGS = 3;
// These flush modes accept an empty body, which proxies may still mark as compressed.
const unzip = (): Transform => createUnzip({ finishFlush: constants.Z_SYNC_FLUSH });
const DECODERS = new Map([
  ["gzip", unzip],
  ["x-gzip", unzip],
  ["deflate", unzip],
  ["br", () => createBrotliDecompress({ finishFlush: constants.BROTLI_OPERATION_FLUSH })],
]);

/** It never resolves or dials anything itself, and only the caller's signal limits how long a reply may take. */
export function poolOf(origin: string, connect: Connect): Pool {
  return new Pool(origin, {
    connect: (_options, done) =>
      connect().then(
        (socket) => done(null, socket),
        (error) => done(error, null),
      ),
    headersTimeout: 0,
    bodyTimeout: 0,
    keepAliveMaxTimeout: IDLE_MS,
  });
}

export async function exchange(pool: Pool, url: URL, outgoing: Outgoing): Promise<Incoming> {
  const { method = "GET", signal } = outgoing;
  signal?.throwIfAborted();
  const { statusCode, headers, body } = await unlessAborted(
    request.call(pool, {
      method,
      path: url.pathname + url.search,
      headers: { "user-agent": `soba-gate/${VERSION}`, ...Object.fromEntries(new Headers(outgoing.headers)) },
      body: outgoing.body?.toString(),
      signal,
    }),
    signal,
  );
  // Whoever reads it still gets the error; one that is dropped unread must not end the process.
  body.on("error", () => {});
  const encodings = String(headers["content-encoding"])
    .toLowerCase()
    .split(/\s*,\s*/, MOST_ENCODINGS);
  const decoders = encodings.flatMap((name) => DECODERS.get(name)?.() ?? []).reverse();
  if (decoders.length > 0) for (const name of ["content-encoding", "content-length"]) delete headers[name];
  const lists = Object.entries(headers).map(([name, values = []]) => [name, [values].flat()] as const);
  return Object.assign(
    decoders.reduce<Readable>((source, decoder) => pipeline(source, decoder, () => {}), body),
    {
      statusCode,
      headers: Object.fromEntries(lists.map(([name, values]) => [name, [...new Set(values)].join(", ")])),
      headersDistinct: Object.fromEntries(lists),
    },
  );
}

/** undici heeds a signal only once it has a connection. */
function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | null | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    signal?.addEventListener("abort", reject);
    work.then(resolve, reject).finally(() => signal?.removeEventListener("abort", reject));
  });
}
