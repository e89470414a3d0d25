/** One server's login: the credentials in the keychain, and beside them a note with no secret that `status` can read. */
import { dirname, join } from "node:path";
import * as z from "zod/mini";
import { digestOf } from "../base/digest.js";
import { StateDocument } from "../base/document.js";
import { withLock } from "../base/lock.js";
import { privateDirectory } from "../base/state-directory.js";
import type { RemoteEntry } from "../policy/config/entry.js";
import { type CredentialStore, readStored, writeStored } from "./keychain.js";

export interface Tokens {
  readonly access: string;
  readonly refresh?: string;
  readonly expiresAt?: number;
  readonly scopes: readonly string[];
}

export interface OAuthClient {
  readonly id: string;
  readonly secret?: string;
  readonly method: string;
}

export interface Login {
  /** The server that these credentials are for, with no query. They are sent to no other. */
  readonly url: string;
  readonly resource: string;
  readonly provider: {
    readonly issuer: string;
    readonly token_endpoint?: string;
    readonly revocation_endpoint?: string;
  };
  readonly client: OAuthClient;
  readonly tokens?: Tokens;
}

const noteSchema = z.object({
  /** Present while the keychain holds something: a digest of the `url` and `auth` that it was issued for. */
  entry: z.optional(z.string()),
  tokens: z.optional(
    z.object({ expiresAt: z.optional(z.number()), refreshable: z.boolean(), scopes: z.array(z.string()) }),
  ),
  /** For client credentials: the provider that first took them, and a digest of the `url` and `auth` then. */
  client: z.optional(z.object({ entry: z.string(), issuer: z.string() })),
  /** Scopes that the server has asked for since, for the next login. */
  wanted: z.optional(z.array(z.string())),
  /** Where a refused call said that the OAuth metadata is, and a digest of the origin that said so. */
  metadata: z.optional(z.object({ url: z.string(), from: z.string() })),
});

export type LoginNote = z.infer<typeof noteSchema>;

const MOST_WANTED_SCOPES = 100;

export class Vault {
  readonly note: StateDocument<LoginNote>;
  readonly #store: CredentialStore;
  readonly #root: string;
  readonly #directory: string;

  constructor(store: CredentialStore, stateRoot: string, directory: string) {
    this.#store = store;
    this.#root = stateRoot;
    this.#directory = directory;
    const recovery = "Deleting it means logging in again.";
    this.note = new StateDocument(stateRoot, join(directory, "login.json"), {
      version: 1,
      schema: noteSchema,
      recovery,
    });
  }

  /** `entry` is unexpanded, here and below. */
  summary(entry: RemoteEntry): LoginNote["tokens"] {
    const note = this.note.read();
    return note?.entry === bindingOf(entry) ? note.tokens : undefined;
  }

  read(): Promise<Login | undefined> {
    return readStored(this.#store, this.#key);
  }

  async write(entry: RemoteEntry, login: Login, keepWanted = true): Promise<void> {
    await writeStored(this.#store, this.#key, login);
    const { tokens } = login;
    const summary = tokens && {
      expiresAt: tokens.expiresAt,
      refreshable: tokens.refresh !== undefined,
      scopes: [...tokens.scopes],
    };
    await this.note.update((note) => ({
      ...note,
      entry: bindingOf(entry),
      tokens: summary,
      wanted: keepWanted ? note?.wanted : undefined,
    }));
  }

  /** Keeps what a refusal asked for: the login's own probe may not be refused, and so not be told. */
  async want(scopes: readonly string[], serverUrl: string, metadataUrl: string | undefined): Promise<void> {
    if (scopes.length === 0 && !metadataUrl) return;
    await this.note.update((note) => {
      const next = {
        ...note,
        wanted: [...new Set([...(note?.wanted ?? []), ...scopes])].slice(0, MOST_WANTED_SCOPES),
        ...(metadataUrl && { metadata: { url: metadataUrl, from: digestOf(new URL(serverUrl).origin) } }),
      };
      // Other gateways take a write for a new login, and try the server again.
      return note && digestOf(next) === digestOf(note) ? note : next;
    });
  }

  issuerOfClient(entry: RemoteEntry): string | undefined {
    const { client } = this.note.read() ?? {};
    return client?.entry === bindingOf(entry) ? client.issuer : undefined;
  }

  async keepIssuerOfClient(entry: RemoteEntry, issuer: string): Promise<void> {
    if (this.issuerOfClient(entry) !== issuer)
      await this.note.update((note) => ({ ...note, client: { entry: bindingOf(entry), issuer } }));
  }

  metadataUrl(serverUrl: string): string | undefined {
    const { url, from } = this.note.read()?.metadata ?? {};
    return from === digestOf(new URL(serverUrl).origin) ? url : undefined;
  }

  async clear(): Promise<void> {
    await this.#store.delete(this.#key);
    await this.note.update((note) => ({ metadata: note?.metadata }));
  }

  /** A refresh token may be good for one use, so only one process at a time reads, refreshes and writes. */
  exclusively<T>(work: () => Promise<T>): Promise<T> {
    privateDirectory(this.#root, this.#directory);
    return withLock(join(dirname(this.note.path), "tokens"), work);
  }

  get #key(): string {
    return `oauth/${this.#directory.split(/[\\/]/).at(-1)}`;
  }
}

export function withoutQuery(url: string): string {
  const { origin, pathname } = new URL(url);
  return origin + pathname;
}

function bindingOf({ url, auth }: RemoteEntry): string {
  return digestOf([url, auth]);
}
