/** One remote server's login. Only logging in and out opens the keychain. */

import type { CredentialStore } from "../../auth/keychain.js";
import type { LoginNote } from "../../auth/vault.js";
import { Vault } from "../../auth/vault.js";
import { stampOf } from "../../base/document.js";
import { GateError } from "../../base/errors.js";
import { advise, cli } from "../../base/hint.js";
import type { RemoteEntry } from "../../policy/config/entry.js";
import type { Browser } from "../api.js";
import type { Approved } from "../approval/approved.js";
import type { Project } from "../project.js";
import { serverDirectory } from "../project.js";
import type { RemoteParts } from "../start/remote.js";
import { isLocal, type Variables } from "../start/variables.js";

interface LoginParts extends Omit<RemoteParts, "vault"> {
  readonly variables: Variables;
}

export class Logins {
  readonly #id: string;
  readonly #remote: RemoteParts;
  readonly #variables: Variables;

  constructor(id: string, vault: Vault, { project, reporter, dial, variables }: LoginParts) {
    this.#id = id;
    this.#remote = { project, vault, reporter, dial };
    this.#variables = variables;
  }

  /** The file that changes with each login. It holds no token. */
  get path(): string {
    return this.#remote.vault.note.path;
  }

  get exists(): boolean {
    return this.#remote.vault.note.read()?.entry !== undefined;
  }

  summary(entry: RemoteEntry): LoginNote["tokens"] {
    return this.#remote.vault.summary(entry);
  }

  async logIn(approved: Approved, browser: Browser | undefined): Promise<void> {
    const { entry } = approved.proposal;
    const { reporter } = this.#remote;
    if (entry.transport === "stdio" || entry.auth.type !== "oauth") {
      const hint = 'For a remote server that does, set "auth": { "type": "oauth" }.';
      throw new GateError("usage", `"${entry.id}" does not use OAuth, so it has no login.`, hint);
    }
    if (!browser) {
      const hint = advise`In a terminal, run: ${cli(`auth login ${entry.id}`, { needsTerminal: true })}`;
      throw new GateError("login_unavailable", "This agent cannot run a login: it has no way to open a browser.", hint);
    }
    const { browserLogin } = await import("../start/remote.js");
    const resolved = await this.#variables.resolve(approved, reporter.sanitizer);
    if (!isLocal(resolved)) await browserLogin(this.#remote, approved, resolved, entry.auth, browser);
    reporter.recordIfAble({ type: "auth", action: "login" });
  }

  /** Returns whether the provider revoked the tokens too. */
  async logOut(): Promise<boolean> {
    const revoked = await (await import("../start/remote.js")).endLogin(this.#remote, this.#id);
    this.#remote.reporter.recordIfAble({ type: "auth", action: "logout" });
    return revoked;
  }
}

/** A refresh token may be good for one use, so a worktree shares its main project's login and does not copy it. */
export function vaultOf({ owner, mainWorktree, places }: Project, id: string, credentials: CredentialStore): Vault {
  const of = (whose: string): Vault => new Vault(credentials, places.stateRoot, serverDirectory(whose, id));
  const own = of(owner);
  const inherited = mainWorktree === undefined ? undefined : of(mainWorktree);
  return inherited && !stampOf(own.note.path) && stampOf(inherited.note.path) ? inherited : own;
}
