/** Carries HTTP/1 one request at a time, so that every request on a connection is held to the granted host. */
import { STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { messageOf } from "../../base/errors.js";
import { formReader, type HttpRequest } from "../../policy/limiting/requests.js";
import { forward, hangUp, pour, Reader } from "../splice.js";
import type { Connect } from "../tcp.js";
import {
  type Fields,
  type Framing,
  framingOf,
  type Head,
  headBytes,
  inChunks,
  readBody,
  readHead,
  valuesOf,
  without,
} from "./http1.js";

export interface Response extends Head {
  /** Absent where it has none. */
  readonly body?: AsyncIterable<Buffer>;
}

/** Changes one request's headers, and gives the function that changes its response. */
export type Rewriter = (fields: Fields) => {
  readonly fields: Fields;
  /** `whole` makes the request again without its range, once the first response has been read. */
  response(response: Response, whole: () => Promise<Response>): Promise<Response>;
};

/** Decides and records. Gives the reason if the request may not be sent. */
export type RequestFilter = (request: HttpRequest) => string | undefined;

export interface Leg {
  readonly client: Reader;
  readonly connect: Connect;
  readonly rewriter: Rewriter | undefined;
  readonly screen?: RequestFilter;
}

interface Request extends Head {
  readonly method: string;
  readonly framing: Framing;
  readonly upgrades: boolean;
  readonly checksForm: boolean;
  /** Every authority that it names. */
  readonly names: readonly string[];
}

const UNCHANGED: Rewriter = (fields) => ({ fields, response: async (response) => response });
const REQUEST_LINE = /^([\w-]+) (?:[a-z]+:\/\/([^/?# ]*))?(|\*|[/?][^\s]*) (HTTP\/1\.[01])$/i;

/** Resolves when the connection is over. */
export async function relayHttp(
  { client, connect, rewriter, screen }: Leg,
  isHost: (name: string) => boolean,
  onOtherHost: () => void,
): Promise<void> {
  let upstream: Reader | undefined;
  /** The HTTP status to send if the next step fails. Undefined in the middle of a response, where nothing more can be said. */
  let blame: number | undefined;
  let objection: string | undefined;
  try {
    for (let open = true; open; ) {
      blame = 400;
      // A host that closes an idle connection closes the client's too, as it would directly.
      const hostLeft = upstream?.hasMore().then(() => false);
      if (!(await Promise.race([client.hasMore(), ...(hostLeft ? [hostLeft] : [])]))) break;
      const request = requestOf((await readHead(client)) as Head, screen !== undefined);
      if (!request.names.every(isHost)) {
        blame = 403;
        onOtherHost();
        throw new Error("this request names a host other than the one connected to");
      }
      blame = 403;
      const headerNames = request.fields.map(([name]) => name);
      const target = request.line.split(" ")[1] as string;
      const judged = {
        method: request.method,
        target,
        headerNames,
        hidesForm: request.checksForm && isEncoded(request),
      };
      objection = screen?.(judged);
      if (objection) throw new Error(objection);
      blame = 502;
      upstream ??= new Reader(await connect());
      open = await exchange(request, client, upstream, rewriter ?? UNCHANGED, {
        answer: () => (blame = undefined),
        override: () => (objection = screen?.({ ...judged, formOverrides: true })),
      });
    }
  } catch (error) {
    if (!blame) client.stream.destroy(error as Error);
    else if (client.stream.writable)
      client.stream.write(objection ? failure(403, objection) : failure(blame, messageOf(error)));
  }
  hangUp(client.stream);
  if (upstream) hangUp(upstream.stream);
}

function requestOf(head: Head, screened: boolean): Request {
  const [, method, authority, path = "", version] = REQUEST_LINE.exec(head.line) ?? [];
  const framing = framingOf(head) ?? 0;
  if (!method || (framing === "chunked" && version !== "HTTP/1.1")) throw new Error("the request is malformed");
  return {
    line: `${method} ${/^[*/]/.test(path) ? "" : "/"}${path} ${version}`,
    fields: head.fields,
    method,
    framing,
    upgrades: valuesOf(head.fields, "upgrade").length > 0,
    checksForm: screened && mayBeForm(head),
    names: [...valuesOf(head.fields, "host"), ...(authority === undefined ? [] : [authority])],
  };
}

/** Resolves with whether the connection can take another request. */
async function exchange(
  request: Request,
  client: Reader,
  upstream: Reader,
  rewriter: Rewriter,
  on: Record<"answer" | "override", () => void>,
): Promise<boolean> {
  const rewritten = rewriter(request.fields);
  // What follows an upgrade cannot be scrubbed, so its request is never given a real credential.
  upstream.stream.write(
    headBytes({ line: request.line, fields: request.upgrades ? request.fields : rewritten.fields }),
  );
  const sent = sendBody(request, client, upstream.stream, on.override);
  let isSpent = false;
  const whole = (): Promise<Response> => {
    if (request.method !== "GET" || request.framing !== 0 || request.upgrades)
      throw new Error("the request cannot be made again");
    // Only the start of that response may be read.
    isSpent = true;
    upstream.stream.write(headBytes({ line: request.line, fields: without(rewritten.fields, "range", "if-range") }));
    return readResponse(request, upstream);
  };
  for (;;) {
    const { status, ...received } = await readResponse(request, upstream);
    const response = await rewritten.response(received, whole);
    const { line, body } = response;
    const knowsChunks = request.line.endsWith("1.1") && line.startsWith("HTTP/1.1");
    const stated = body ? framingOf(response) : 0;
    const addsChunks = stated === undefined && body !== received.body && knowsChunks;
    const outgoing = addsChunks ? "chunked" : (stated ?? "close");
    const fields: Fields = [
      ...(isSpent ? [...without(response.fields, "connection"), ["Connection", "close"] as const] : response.fields),
      ...(addsChunks ? [["Transfer-Encoding", "chunked"] as const] : []),
    ];
    const bytes = headBytes({ line, fields });
    on.answer();
    await pour([bytes], client.stream);
    if (status === 101) {
      await Promise.all([forward(upstream, client.stream), sent.then(() => forward(client, upstream.stream))]);
      return false;
    }
    if (status < 200) continue;
    if (body) await pour(outgoing === "chunked" ? inChunks(body) : body, client.stream);
    const isOver = isSpent || outgoing === "close";
    return !isOver && Promise.race([sent, upstream.hasMore().then(() => false)]);
  }
}

async function readResponse(request: Request, upstream: Reader): Promise<Response & { status: number }> {
  const head = await readHead(upstream);
  const status = Number(/^HTTP\/1\.\d (\d{3})\b/.exec(head?.line ?? "")?.[1]);
  if (!head || !status || (status === 101 && !request.upgrades)) throw new Error("the host gave no answer");
  const bodiless = request.method === "HEAD" || status < 200 || status === 204 || status === 304;
  const framing = bodiless ? 0 : (framingOf(head) ?? "close");
  return { ...head, status, body: framing === 0 ? undefined : readBody(upstream, framing) };
}

/** It runs beside the response, which may come first. A client that then leaves is seen to leave. */
async function sendBody(
  { framing, checksForm }: Request,
  client: Reader,
  upstream: Duplex,
  onOverride: () => void,
): Promise<boolean> {
  try {
    const body = checksForm ? withoutOverride(readBody(client, framing), onOverride) : readBody(client, framing);
    await pour(framing === "chunked" ? inChunks(body) : body, upstream);
    void client.hasMore().then((more) => more || (client.stream.destroyed ? hangUp(upstream) : upstream.end()));
    return true;
  } catch {
    if (upstream.writable) upstream.destroy();
    return false;
  }
}

/** Some frameworks read a body that has no type as a form. */
function mayBeForm({ fields }: Head): boolean {
  const types = valuesOf(fields, "content-type");
  return types.length !== 1 || /form|multipart|^$/i.test(types.join());
}

/** Whether the host would decode the body before it reads it, by more than percent signs. */
function isEncoded({ fields }: Head): boolean {
  const codings = [...valuesOf(fields, "content-encoding"), ...valuesOf(fields, "transfer-encoding")]
    .join()
    .split(/[\s,]+/);
  const otherCharset = /charset\s*=(?![\s"]*(utf-?8|us-ascii|iso-8859-\d+|latin-?1|windows-125\d)\b)/i;
  return (
    codings.some((coding) => !/^(identity|chunked|)$/i.test(coding)) ||
    valuesOf(fields, "content-type").some((type) => otherCharset.test(type))
  );
}

/** Breaks the request off before the host has read a field that would change its method. */
async function* withoutOverride(body: AsyncIterable<Buffer>, onOverride: () => void): AsyncGenerator<Buffer> {
  const overridesMethod = formReader();
  for await (const bytes of body) {
    if (overridesMethod(bytes.toString("latin1"))) {
      onOverride();
      throw new Error("a field overrides the method");
    }
    yield bytes;
  }
}

function failure(status: number, cause: string): string {
  const text = `soba-gate: ${cause}\n`;
  const fields = `content-type: text/plain\r\ncontent-length: ${Buffer.byteLength(text)}\r\nconnection: close`;
  return `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${fields}\r\n\r\n${text}`;
}
