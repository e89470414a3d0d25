/** One of our config files, and the servers that `protect` means to put there. */
import { Draft } from "../config/edit.js";
import type { Entry } from "../config/entry.js";
import { freeId } from "../config/import/convert.js";
import { type Fields, record } from "../config/import/foreign.js";
import { expand } from "../config/placeholders.js";
import { barred } from "../consent/ceilings.js";
import { type Proposal, propose, unconfinable } from "../consent/proposal.js";
import { GateError } from "../errors.js";
import type { GatewayCore } from "../manage/gateway.js";
import { digestOf } from "../policy/digest.js";
import type { Secret } from "../redact/secret.js";
import type { Row } from "../words/layout.js";
import { Additions } from "./additions.js";

/** An exported variable wins over a stored one, so a moved token gets a name that nobody exports. */
const STORED = "STORED_";

/** One of our servers, which entries of several hosts may come to start. */
export interface Target {
  readonly destination: Destination;
  readonly id: string;
  readonly proposal: Proposal;
  readonly isApproved: boolean;
  /** Absent when the file has it already. */
  readonly entry?: Fields;
  readonly grants: readonly Row[];
  /** What the keychain must hold for it, and does not yet. */
  readonly tokens: ReadonlyMap<string, Secret>;
}

export class Destination {
  readonly core: GatewayCore;
  readonly #draft: Draft;
  readonly #stored: ReadonlyMap<string, Secret>;
  readonly #additions: Additions;
  readonly #targets = new Map<string, Target>();

  private constructor(core: GatewayCore, stored: ReadonlyMap<string, Secret>) {
    this.core = core;
    this.#stored = stored;
    this.#draft = new Draft(core.project.configFile);
    this.#additions = new Additions(core, this.#draft, { prefix: STORED, stored });
  }

  /** It reads the stored secrets, since a server is the same one only if its tokens are. */
  static async open(core: GatewayCore): Promise<Destination> {
    await core.reload();
    const stored = new Map<string, Secret>();
    for (const name of core.secrets.list()) {
      const secret = await core.secrets.get(name);
      if (secret) stored.set(name, secret);
    }
    return new Destination(core, stored);
  }

  /** The server here that launches the same thing and denies no less, whatever its id and grants. */
  find(written: Fields, unsandboxed: boolean): Target | undefined {
    const identity = this.#identityOf(written);
    const denied = Object.keys(record(record(written.permissions).tools));
    const same = this.#draft.config.servers.find(
      ({ entry }) =>
        entry &&
        this.#identityOf(entry) === identity &&
        denied.every((tool) => entry.permissions.tools?.[tool] === "deny"),
    );
    if (!same || this.#targets.has(same.id)) return same && this.#targets.get(same.id);
    const { proposal, approval } = this.core.fleet.get(same.id).store.consent.standing(same);
    const isApproved = approval !== undefined && !(unsandboxed && proposal.sandboxed);
    const shown = refusingHopeless(isApproved ? proposal : propose(same, this.core.project, { unsandboxed }));
    return this.#keep({ destination: this, id: same.id, proposal: shown, isApproved, tokens: new Map(), grants: [] });
  }

  add(wantedId: string, written: Fields, unsandboxed: boolean): Target {
    const id = freeId(
      wantedId,
      this.#draft.config.servers.map((server) => server.id),
    );
    const addition = this.#additions.add(id, written, { unsandboxed, check: refusingHopeless });
    const tokens = new Map([...addition.tokens].filter(([name]) => !this.#stored.has(name)));
    return this.#keep({ ...addition, tokens, destination: this, id, isApproved: false });
  }

  /** Whether the keychain has the variable, or will. */
  holds(name: string): boolean {
    return this.#secret(name) !== undefined;
  }

  #keep(target: Target): Target {
    this.#targets.set(target.id, target);
    return target;
  }

  #secret(name: string): Secret | undefined {
    return this.#stored.get(name) ?? this.#additions.tokens.get(name);
  }

  #identityOf(entry: Fields | Entry): string {
    const { command, args = [], env = {}, cwd = ".", url, headers = {}, auth } = entry as Fields;
    const { type, clientSecret, clientSecretEnv, ...login } = record(auth);
    const secret = clientSecretEnv ? `\${ENV:${clientSecretEnv}}` : clientSecret;
    const launch = url === undefined ? { command, args, env, cwd } : { url, headers, login, secret };
    const reveal = (name: string): string => this.#secret(name)?.reveal() ?? `\${ENV:${name}}`;
    return digestOf(
      JSON.parse(JSON.stringify(launch), (_, value) => (typeof value === "string" ? expand(value, reveal) : value)),
    );
  }
}

/** What could never start is not brought in at all. */
function refusingHopeless(proposal: Proposal): Proposal {
  const { entry, sandboxed, program } = proposal;
  const rule = proposal.barredBy();
  if (rule) throw barred(entry.id, rule);
  if (entry.transport !== "stdio") return proposal;
  const refusal = unconfinable(proposal, `soba-gate protect --unsandboxed ${entry.id}`);
  if (refusal) throw refusal;
  if (program || proposal.image || !sandboxed) return proposal;
  throw new GateError(
    "spawn_failed",
    `Its program, ${entry.command}, was not found.`,
    "Install it, or correct the entry.",
  );
}
