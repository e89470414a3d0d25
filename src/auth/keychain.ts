/** The OS keychain. Nothing here ever falls back to a file. */
import { createRequire } from "node:module";
import { parse } from "node:path";
import { GateError } from "../base/errors.js";
import { timeLimit } from "../net/time-limit.js";
import { sessionBusOf } from "./session-bus.js";

/** Where credentials are kept. A host may bring its own. Keys hold no secret. */
export interface CredentialStore {
  get(key: string): Promise<string | undefined>;
  set(key: string, value: string): Promise<void>;
  delete(key: string): Promise<void>;
}

const KEYCHAIN_SECONDS = 8;
const SESSION_VARIABLES = ["HOME", "SYSTEMROOT", "USERPROFILE"];
/** Marks an item in base64. One with no mark is from the first format, which was plain text. */
const ENCODED = "v2:";
/** Windows holds 1,280 characters in an entry. */
const CHUNK_LENGTH = process.platform === "win32" ? 1_000 : Number.POSITIVE_INFINITY;

/**
 * A stalled unlock cannot be cancelled and would keep the host from exiting, so each request runs in a process that
 * can be killed. Without `store`, the library falls back to kernel keyutils, which a reboot empties.
 */
const HELPER = `
const [library, method, key, value] = JSON.parse(require("fs").readFileSync(0, "utf8"));
try {
  const entry = new (require(library).Entry)("soba-gate", key, { linux: { store: "secret-service" } });
  console.log(JSON.stringify({ result: value === null ? entry[method]() : entry[method](value) }));
} catch (error) {
  console.log(JSON.stringify({ error: error.message }));
}`;

export function osKeychain(env: NodeJS.ProcessEnv): CredentialStore {
  const store: CredentialStore = {
    get: async (key) => ((await ask(env, "getPassword", key)) as string | null) ?? undefined,
    set: async (key, value) => void (await ask(env, "setPassword", key, value)),
    delete: async (key) => void (await ask(env, "deleteCredential", key)),
  };
  return inBase64(Number.isFinite(CHUNK_LENGTH) ? inChunks(store, CHUNK_LENGTH) : store);
}

/**
 * A passwordless GNOME keyring is a text file that is unescaped when read and not escaped when written. So a `\n` in one
 * item becomes a line break, and then breaks the whole file.
 */
export function inBase64(store: CredentialStore): CredentialStore {
  const set = (key: string, value: string): Promise<void> =>
    store.set(key, ENCODED + Buffer.from(value).toString("base64"));
  return {
    set,
    delete: store.delete,
    async get(key) {
      const text = await store.get(key);
      if (text?.startsWith(ENCODED)) return Buffer.from(text.slice(ENCODED.length), "base64").toString();
      if (!text || !/[\\\n\r\t]/.test(text)) return text;
      // A plain item that would do that harm is stored again, with the escapes that it may have lost.
      const mended = text.replace(/[\n\r\t]/g, (control) => JSON.stringify(control).slice(1, -1));
      await set(key, mended);
      return mended;
    },
  };
}

/** The entry under `key` holds the number of parts. */
export function inChunks(store: CredentialStore, length: number): CredentialStore {
  const partsOf = async (key: string): Promise<string[]> =>
    Array.from({ length: Number((await store.get(key)) ?? 0) }, (_, index) => `${key}#${index}`);
  return {
    async get(key) {
      const parts = await Promise.all((await partsOf(key)).map((part) => store.get(part)));
      return parts.length === 0 || parts.includes(undefined) ? undefined : parts.join("");
    },
    async set(key, value) {
      const before = await partsOf(key);
      const count = Math.ceil(value.length / length);
      for (let index = 0; index < count; index++)
        await store.set(`${key}#${index}`, value.slice(index * length, (index + 1) * length));
      await store.set(key, String(count));
      for (const part of before.slice(count)) await store.delete(part);
    },
    async delete(key) {
      for (const part of [...(await partsOf(key)), key]) await store.delete(part);
    },
  };
}

/** Every stored value is JSON with a version. */
export async function readStored<T>(store: CredentialStore, key: string): Promise<T | undefined> {
  const text = await store.get(key);
  if (text == null) return undefined;
  try {
    if (text.startsWith('{"version":1,')) return JSON.parse(text);
  } catch {
    // The parser's message quotes the secret.
  }
  throw new GateError(
    "keychain_unavailable",
    `The keychain entry ${key} is damaged, or from a newer soba-gate.`,
    "Upgrade soba-gate, or store it again.",
  );
}

export function writeStored(store: CredentialStore, key: string, value: object): Promise<void> {
  return store.set(key, JSON.stringify({ version: 1, ...value }));
}

async function ask(env: NodeJS.ProcessEnv, method: string, key: string, value?: string): Promise<unknown> {
  const { execFile } = await import("node:child_process");
  const library = createRequire(import.meta.url).resolve("@napi-rs/keyring");
  const session = Object.fromEntries(SESSION_VARIABLES.map((name) => [name, env[name]]));
  const bus = sessionBusOf(env);
  if (!bus && process.platform === "linux") throw withoutSession();
  const options = {
    cwd: parse(process.execPath).root,
    env: { ...session, DBUS_SESSION_BUS_ADDRESS: bus, BUN_BE_BUN: "1" },
  };
  return new Promise((resolve, reject) => {
    const helper = execFile(process.execPath, ["-e", HELPER], options, (failure, stdout) => {
      const stalled = `it did not answer within ${KEYCHAIN_SECONDS} seconds; it may be waiting to be unlocked`;
      const { result, error } = failure
        ? { result: null, error: failure.killed ? stalled : "its library crashed" }
        : JSON.parse(stdout);
      if (error === undefined) resolve(result);
      else reject(unavailable(error));
    });
    timeLimit(KEYCHAIN_SECONDS * 1000).onabort = () => helper.kill("SIGKILL");
    helper.stdin?.on("error", () => {}).end(JSON.stringify([library, method, key, value ?? null]));
  });
}

function withoutSession(): GateError {
  return new GateError(
    "keychain_unavailable",
    "The OS keychain is unavailable: this process has no D-Bus session.",
    "If another program starts soba-gate, have it pass on DBUS_SESSION_BUS_ADDRESS. With no desktop, set a credentialHelper (docs/how-to.md), or export the token.",
  );
}

function unavailable(why: string): GateError {
  const hint =
    process.platform === "linux"
      ? "Unlock your keyring, or install and start one: sudo apt install gnome-keyring. With no desktop, set a credentialHelper (docs/how-to.md), or export the token."
      : "Unlock the keychain and try again.";
  return new GateError("keychain_unavailable", `The OS keychain is unavailable: ${why}`, hint);
}
