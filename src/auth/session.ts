/** Supplies a running server's access token, and keeps it fresh. */

import { stampOf } from "../base/document.js";
import { GateError } from "../base/errors.js";
import { advise, cli } from "../base/hint.js";
import type { OAuthSettings, RemoteEntry } from "../policy/config/entry.js";
import type { Secret } from "../redact/secret.js";
import { challengeIn } from "./challenge.js";
import { type OAuthHttp, protect, refresh } from "./provider.js";
import { type Login, type Vault, withoutQuery } from "./vault.js";

export interface Account extends OAuthHttp {
  /** As written, and `url` once expanded. */
  readonly entry: RemoteEntry;
  readonly url: string;
  readonly settings: OAuthSettings;
  readonly clientSecret: Secret | undefined;
  readonly vault: Vault;
}

export const EXPIRY_MARGIN_MS = 500;

export class OAuthSession {
  readonly #account: Account;
  readonly #onRefresh: () => void;
  #cached: { stamp: string; login: Promise<Login | undefined> } | undefined;

  constructor(account: Account, onRefresh: () => void) {
    this.#account = account;
    this.#onRefresh = onRefresh;
  }

  /** With no login the request goes out bare, and the server says whether it needs one. */
  async headers(): Promise<Record<string, string>> {
    let tokens = (await this.#current())?.tokens;
    if (tokens?.refresh && tokens.expiresAt && tokens.expiresAt - EXPIRY_MARGIN_MS < Date.now()) {
      await this.#replace(tokens.access);
      tokens = (await this.#current())?.tokens;
    }
    return tokens ? { authorization: `Bearer ${tokens.access}` } : {};
  }

  /** Returns only if the request is worth sending once more. */
  async rejected(response: Response, sent: Record<string, string>, again: boolean): Promise<void> {
    const { entry, url, settings, vault, redactor } = this.#account;
    const { error, scopes, metadataUrl } = challengeIn(response, url);
    // The note is a plain file, and a server may repeat a key from its own URL.
    const remember = (): Promise<void> =>
      vault.want(scopes, url, metadataUrl && redactor.text(metadataUrl) === metadataUrl ? metadataUrl : undefined);
    if (response.status === 401) {
      const failed = sent.authorization?.slice("Bearer ".length);
      if (failed && !again && (await this.#replace(failed))) return;
      await remember();
      throw new GateError(
        "login_required",
        `"${entry.id}" needs a login (HTTP 401).`,
        advise`Run ${cli(`auth login ${entry.id}`)}`,
      );
    }
    if (error !== "insufficient_scope") throw forbidden();
    await remember();
    const beyond = scopes.filter((each) => settings.scopes && !settings.scopes.includes(each));
    const widen =
      beyond.length > 0
        ? `If the user agrees, they can add ${beyond.join(", ")} to auth.scopes and approve that. `
        : "";
    const cause = `"${entry.id}" needs more than the login allows (HTTP 403, scope "${scopes.join(" ")}").`;
    throw new GateError("insufficient_scope", cause, advise`${widen}Run ${cli(`auth login ${entry.id}`)}`);
  }

  /** The keychain is slow, so it is read again only when some process has written the note. */
  #current(): Promise<Login | undefined> {
    const stamp = stampOf(this.#account.vault.note.path);
    if (this.#cached?.stamp !== stamp) {
      const login = this.#read();
      this.#cached = { stamp, login };
      login.catch(() => (this.#cached = undefined));
    }
    return this.#cached.login;
  }

  async #read(): Promise<Login | undefined> {
    const { vault, entry, url, clientSecret, redactor } = this.#account;
    const login = vault.summary(entry) && (await vault.read());
    if (login?.url !== withoutQuery(url)) return undefined;
    protect(login, redactor);
    return clientSecret ? { ...login, client: { ...login.client, secret: clientSecret.reveal() } } : login;
  }

  /** Whether there is now a token other than `stale`. Whoever gets the lock first refreshes; the rest find the result. */
  #replace(stale: string): Promise<boolean> {
    const { vault, entry } = this.#account;
    return vault.exclusively(async () => {
      this.#cached = undefined;
      const login = await this.#current();
      if (login?.tokens?.access !== stale) return login?.tokens !== undefined;
      const tokens = await refresh(login, this.#account, entry.id);
      await vault.write(entry, { ...login, tokens });
      if (tokens) this.#onRefresh();
      return tokens !== undefined;
    });
  }
}

export function forbidden(): GateError {
  return new GateError(
    "http_403",
    "The server refused access (HTTP 403).",
    "Check that the account or key may use this server.",
  );
}
