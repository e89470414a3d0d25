/**
 * Stand-in credentials. The server holds a random value of the same shape. At the hosts that the user named, the gateway
 * ends TLS, puts the real value into request headers, and takes it out of whatever comes back.
 */
import { randomInt } from "node:crypto";
import type { OutgoingHttpHeaders } from "node:http";
import { createSecureContext, type SecureContext, TLSSocket } from "node:tls";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import { isLoopback } from "../policy/addresses.js";
import { admitsConnection, type HostRule } from "../policy/network.js";
import { encodingsOf } from "../redact/encodings.js";
import type { Secret } from "../redact/secret.js";
import { type Authority, createAuthority } from "./authority.js";
import type { Head, Leg, Rewriter, Rewritten } from "./relay.js";
import { type Replacements, replaceAll, replacingStream } from "./scrub.js";
import { overTls } from "./tls.js";

export interface StandIn {
  readonly real: Secret;
  readonly standIn: string;
  readonly hosts: readonly HostRule[];
}

/** Any shorter, and a stand-in could occur in a header by chance. */
const SHORTEST_RANDOM_PART = 16;
const MOST_CERTIFICATES = 100;
const PREFIX = /^(?:[a-z]{2,8}[_-](?:[a-z]{2,7}\d{0,2}[_-]){0,2}|AKIA|AIza|eyJ)(?=.{16})/;
const ALPHABETS = ["0123456789", "abcdef", "ghijklmnopqrstuvwxyz", "ABCDEF", "GHIJKLMNOPQRSTUVWXYZ"];
const DECODERS = new Map([
  ["gzip", createUnzip],
  ["x-gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);

/** Keeps a token's prefix, length, punctuation and alphabet, since servers check those, and nothing else of it. */
export function standInFor(real: string): string {
  const prefix = PREFIX.exec(real)?.[0] ?? "";
  const body = real.slice(prefix.length);
  const alphabet =
    ALPHABETS.filter((letters) => [...letters].some((letter) => body.includes(letter))).join("") || "0123456789";
  const padded = body + "0".repeat(Math.max(SHORTEST_RANDOM_PART - (body.match(/[^\s._-]/g)?.length ?? 0), 0));
  return prefix + padded.replace(/[^\s._-]/g, () => alphabet.charAt(randomInt(alphabet.length)));
}

export class Interceptor {
  readonly #standIns: readonly StandIn[];
  readonly #authority: Authority;
  readonly #env: NodeJS.ProcessEnv;
  readonly #contexts = new Map<string, Promise<SecureContext>>();

  private constructor(standIns: readonly StandIn[], authority: Authority, env: NodeJS.ProcessEnv) {
    this.#standIns = standIns;
    this.#authority = authority;
    this.#env = env;
  }

  static async create(standIns: readonly StandIn[], env: NodeJS.ProcessEnv): Promise<Interceptor> {
    return new Interceptor(standIns, await createAuthority(), env);
  }

  get certificate(): string {
    return this.#authority.certificate;
  }

  covers(host: string, port: number): boolean {
    return this.#at(host, port).length > 0;
  }

  async intercept(plain: Leg, host: string, port: number, secure: boolean): Promise<Leg> {
    const rewriter = rewriterFor(this.#at(host, port));
    // A server could choose plain HTTP just to put the real value on the wire.
    if (!secure) return isLoopback(host) ? { ...plain, rewriter } : plain;
    if (this.#contexts.size >= MOST_CERTIFICATES) this.#contexts.clear();
    if (!this.#contexts.has(host)) this.#contexts.set(host, this.#authority.issue(host).then(createSecureContext));
    const secureContext = await this.#contexts.get(host);
    const client = new TLSSocket(plain.client as TLSSocket, { isServer: true, secureContext });
    client.on("error", () => client.destroy());
    return { client, connect: overTls(plain.connect, host, this.#env), rewriter };
  }

  #at(host: string, port: number): StandIn[] {
    return this.#standIns.filter(({ hosts }) => hosts.some((rule) => admitsConnection(rule, host, port)));
  }
}

function rewriterFor(standIns: readonly StandIn[]): Rewriter {
  const inward = new Map(standIns.map(({ standIn, real }) => [standIn, asBytes(real.reveal())]));
  const outward = standIns.flatMap(({ standIn, real }) =>
    encodingsOf(real.reveal()).map((form): [string, string] => [asBytes(form), standIn]),
  );
  return (sent) => {
    const replacements = new Map(outward);
    const headers = mapHeaders(sent, (value) =>
      replaceAll(value, inward).replace(/^(Basic +)(\S+)$/i, (whole, scheme: string, login: string) => {
        const decoded = Buffer.from(login, "base64").toString("latin1");
        const swapped = replaceAll(decoded, inward);
        if (swapped === decoded) return whole;
        replacements.set(btoa(swapped), login);
        return scheme + btoa(swapped);
      }),
    );
    return {
      headers: { ...headers, "accept-encoding": "identity" },
      response: (head, hasBody) => scrubbed(head, hasBody, replacements),
    };
  };
}

function scrubbed(head: Head, hasBody: boolean, replacements: Replacements): Rewritten {
  const clean = (text: string): string => replaceAll(text, replacements);
  // Header names arrive in lower case, and a name can carry an echo as well as a value can.
  const lowered = [...replacements.keys()].map((form) => form.toLowerCase());
  const named = Object.entries(head.headers).filter(([name]) => !lowered.some((form) => name.includes(form)));
  const { "content-length": _length, "content-encoding": coding, ...rest } = Object.fromEntries(named);
  const statusMessage = clean(head.statusMessage);
  if (!hasBody) return { statusMessage, headers: mapHeaders(Object.fromEntries(named), clean), body: [] };

  const codings = `${coding ?? ""},${rest["transfer-encoding"] ?? ""}`.toLowerCase().split(/[\s,]+/);
  const decoders = codings
    .filter((name) => !["", "identity", "chunked"].includes(name))
    .reverse()
    .map((name) => {
      const decoder = DECODERS.get(name);
      if (!decoder)
        throw new Error("the response is compressed in a way that cannot be checked for the real credential");
      return decoder();
    });
  delete rest["transfer-encoding"];
  return { statusMessage, headers: mapHeaders(rest, clean), body: [...decoders, replacingStream(replacements)] };
}

function mapHeaders(headers: OutgoingHttpHeaders, change: (value: string) => string): OutgoingHttpHeaders {
  return Object.fromEntries(
    Object.entries(headers).map(([name, value]) => [
      name,
      Array.isArray(value) ? value.map(change) : change(String(value)),
    ]),
  );
}

function asBytes(text: string): string {
  return Buffer.from(text).toString("latin1");
}
