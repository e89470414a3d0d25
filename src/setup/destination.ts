/** One of our config files, and the servers that `protect` means to put there. */

import { ProjectSecrets } from "../auth/secrets.js";
import { digestOf } from "../base/digest.js";
import { GateError } from "../base/errors.js";
import { advise, cli } from "../base/hint.js";
import { Approvals } from "../gate/approval/approvals.js";
import { barred } from "../gate/approval/ceilings.js";
import { type Proposal, propose, unconfinable } from "../gate/approval/proposal.js";
import type { FullGateway } from "../hosts/gateway.js";
import { MIGRATIONS } from "../migrations/index.js";
import type { Entry } from "../policy/config/entry.js";
import type { ServerConfig } from "../policy/config/load.js";
import { expand, variablesIn } from "../policy/config/placeholders.js";
import type { Row } from "../redact/layout.js";
import { Secret } from "../redact/secret.js";
import { hasSandbox } from "../sandbox/machine.js";
import { type Addition, Additions } from "./additions/additions.js";
import { Draft } from "./config/edit.js";
import { bindingsOf, STORED } from "./entries/bindings.js";
import { Originals } from "./entries/originals.js";
import { remembered } from "./gateways.js";
import { freeId } from "./import/convert.js";
import { type Fields, record } from "./import/foreign.js";
import type { KeychainFault } from "./keychain.js";

/** One of our servers, which entries of several hosts may come to start. */
export interface Target {
  readonly destination: Destination;
  readonly id: string;
  readonly proposal: Proposal;
  readonly isApproved: boolean;
  /** As it is written in our file, or will be. */
  readonly entry: Fields;
  readonly isNew: boolean;
  readonly grants: readonly Row[];
  /** What the keychain must hold for it, and is not known to. */
  readonly tokens: ReadonlyMap<string, Secret>;
  /** The names among those whose present values are to be replaced. */
  readonly rotated?: readonly string[];
  /** For a new one: what it becomes if a trial shows that it works with stand-ins. */
  readonly withStandIns?: Addition["withStandIns"];
  /** Where its project was before it moved. */
  readonly earlier?: string;
}

export interface Mending {
  /** What its entry was, in case the file no longer has it. */
  readonly entry: Fields | undefined;
  readonly pasted: ReadonlyMap<string, string>;
  /** Tokens that were left in the host's entry. Unlike a pasted one, none is known to be newer than the keychain's. */
  readonly left: ReadonlyMap<string, string>;
  readonly movedFrom: string | undefined;
}

export class Destination {
  readonly gateway: FullGateway;
  readonly #written: ReadonlyMap<string, Fields>;
  readonly #additions: Additions;
  readonly #indexed: ReadonlySet<string>;
  /** The values of the variables that the keychain has, or will. */
  readonly #secrets: Map<string, Secret>;
  /** The variables that have a value which cannot be seen from here, and so must not be given another. */
  readonly #unseen: ReadonlySet<string>;
  readonly #byIdentity = new Map<string, { id: string; entry: Entry }[]>();
  readonly #targets = new Map<string, Target>();

  private constructor(gateway: FullGateway, secrets: Map<string, Secret>, unseen: readonly string[]) {
    const draft = new Draft(gateway.project.configFile);
    this.gateway = gateway;
    this.#written = draft.entries();
    this.#indexed = new Set(gateway.secrets.list());
    this.#secrets = secrets;
    this.#unseen = new Set(unseen);
    this.#additions = new Additions(gateway, draft, { prefix: STORED, stored: secrets });
    for (const { id, entry } of draft.config.servers) if (entry) this.#index(id, entry);
  }

  /** It reads the stored secrets, since a server is the same one only if its tokens are. */
  static async open(gateway: FullGateway, keychainFault: KeychainFault): Promise<Destination> {
    const secrets = new Map<string, Secret>();
    const unseen = new Originals(gateway)
      .list()
      .flatMap(({ configFile, left = [] }) => (configFile === gateway.project.configFile ? left : []));
    try {
      for (const name of gateway.secrets.list()) {
        const secret = await gateway.secrets.get(name);
        if (secret) secrets.set(name, secret);
      }
    } catch (error) {
      if (!(await keychainFault())) throw error;
      return new Destination(gateway, secrets, [...unseen, ...gateway.secrets.list()]);
    }
    const destination = new Destination(gateway, secrets, unseen);
    for (const { config } of gateway.fleet.servers) await destination.#recover(config.entry, gateway.secrets);
    return destination;
  }

  /** The server here that launches the same thing and denies no less, whatever its id and grants. */
  find(written: Fields, unsandboxed: boolean): Target | undefined {
    const denied = Object.keys(record(record(written.permissions).tools));
    const same = this.#byIdentity
      .get(this.#identityOf(written))
      ?.find(({ entry }) => denied.every((tool) => entry.permissions.tools?.[tool] === "deny"));
    return same && this.#existing(same.id, unsandboxed);
  }

  /** The same for a colleague's entry, which names tokens that this machine has only in the host's file. */
  findLacking(written: Fields, unsandboxed: boolean): Target | undefined {
    for (const { id, config } of this.gateway.fleet.servers) {
      const { entry } = config;
      if (!entry || variablesIn(entry).every((name) => !name.startsWith(STORED) || this.holds(name))) continue;
      const bound = new Map([...bindingsOf(entry, written)].filter(([name]) => !this.holds(name)));
      if ([...bound.keys()].some((name) => this.#unseen.has(name))) continue;
      if (bound.size === 0 || this.#identityOf(entry, bound) !== this.#identityOf(written)) continue;
      for (const [name, value] of bound) this.#secrets.set(name, new Secret(value));
      this.#targets.delete(id);
      this.#index(id, entry);
      return this.find(written, unsandboxed);
    }
    return undefined;
  }

  add(wantedId: string, written: Fields, unsandboxed: boolean): Target {
    const id = freeId(wantedId, this.#additions.ids);
    const addition = this.#additions.add(id, written, { unsandboxed, check: refusingHopeless });
    for (const [name, secret] of addition.tokens) this.#secrets.set(name, secret);
    this.#index(id, addition.config.entry as Entry);
    const tokens = this.#unstored(addition.proposal.entry);
    return this.#keep({ ...addition, tokens, destination: this, id, isApproved: false, isNew: true });
  }

  /** The server that a protected entry names, with whatever it has lost since. */
  async mend(id: string, { entry: recorded, pasted, left, movedFrom }: Mending): Promise<Target> {
    const { project, credentials, fleet, secrets } = this.gateway;
    const config = fleet.has(id) ? fleet.get(id).config : Draft.alone(project.configFile, id, recorded ?? {}).server;
    const there = project.personal ? undefined : movedFrom;
    await this.#recover(
      config.entry,
      there ? new ProjectSecrets(credentials, { ...project.places, projectRoot: there }) : secrets,
    );
    for (const [name, value] of left) {
      if (pasted.has(name) || (this.#secrets.get(name)?.reveal() ?? value) === value) continue;
      const hint = advise`To use that one, take ${name} out of this entry. To use this one, run ${cli(`secret set ${name}`)}`;
      throw new GateError(
        "config_invalid",
        `The keychain or another agent has a different ${name}.`,
        hint.spelled(project.spelling),
      );
    }
    for (const [name, value] of [...left, ...pasted]) this.#secrets.set(name, new Secret(value));

    const before = there ? new Approvals({ ...project, owner: there }, id, MIGRATIONS).last(config) : undefined;
    const known = this.#targets.get(id);
    const unsandboxed = !hasSandbox() || before?.unsandboxed === true;
    const target = known ?? this.#targetOf(config, unsandboxed);
    const rotated = [...(known?.rotated ?? []), ...pasted.keys()];
    const tokens = new Map([
      ...this.#unstored(target.proposal.entry),
      ...rotated.map((name) => [name, this.#secrets.get(name) as Secret] as const),
    ]);
    this.#additions.ids.add(id);
    // Entries that share the server hold this very object.
    return this.#keep(
      Object.assign(target, { entry: this.#written.get(id) ?? recorded, tokens, rotated, earlier: there }),
    );
  }

  /** Whether the keychain has the variable, or will. */
  holds(name: string): boolean {
    return this.#secrets.has(name);
  }

  /** The names of stored secrets are kept in the state directory, and the keychain outlives that. */
  async #recover(entry: Entry | undefined, from: ProjectSecrets): Promise<void> {
    const isOurs = (name: string): boolean => name.startsWith(STORED) || from.list().includes(name);
    for (const name of entry ? variablesIn(entry) : []) {
      const secret = this.holds(name) || !isOurs(name) ? undefined : await from.lookUp(name).catch(() => undefined);
      if (secret) this.#secrets.set(name, secret);
    }
  }

  #existing(id: string, unsandboxed: boolean): Target {
    return this.#targets.get(id) ?? this.#keep(this.#targetOf(this.gateway.fleet.get(id).config, unsandboxed));
  }

  #targetOf(config: ServerConfig, unsandboxed: boolean): Target {
    const { id } = config;
    const { project, fleet } = this.gateway;
    const { proposal: approved, approval } = new Approvals(project, id, MIGRATIONS).statusOf(config);
    const isApproved = approval !== undefined && !(unsandboxed && approved.sandboxed);
    const proposal = refusingHopeless(isApproved ? approved : propose(config, project, { unsandboxed }));
    const entry = this.#written.get(id) ?? {};
    const tokens = this.#unstored(proposal.entry);
    return { destination: this, id, proposal, isApproved, entry, isNew: !fleet.has(id), tokens, grants: [] };
  }

  #unstored(entry: Entry): Map<string, Secret> {
    const names = variablesIn(entry).filter((name) => this.holds(name) && !this.#indexed.has(name));
    return new Map(names.map((name) => [name, this.#secrets.get(name) as Secret]));
  }

  #keep(target: Target): Target {
    this.#targets.set(target.id, target);
    return target;
  }

  #index(id: string, entry: Entry): void {
    remembered(this.#byIdentity, this.#identityOf(entry), () => []).push({ id, entry });
  }

  #identityOf(entry: Fields | Entry, bound?: ReadonlyMap<string, string>): string {
    const { command, args = [], env = {}, cwd = ".", url, headers = {}, auth } = entry as Fields;
    const { type, clientSecret, clientSecretEnv, ...login } = record(auth);
    const secret = clientSecretEnv ? `\${ENV:${clientSecretEnv}}` : clientSecret;
    const launch = url === undefined ? { command, args, env, cwd } : { url, headers, login, secret };
    const reveal = (name: string): string => bound?.get(name) ?? this.#secrets.get(name)?.reveal() ?? `\${ENV:${name}}`;
    return digestOf(
      JSON.parse(JSON.stringify(launch), (_, value) => (typeof value === "string" ? expand(value, reveal) : value)),
    );
  }
}

/** What could never start is not brought in at all. */
function refusingHopeless(proposal: Proposal): Proposal {
  const { entry, sandboxed, programError } = proposal;
  const rule = proposal.barredBy();
  if (rule) throw barred(entry.id, rule);
  if (entry.transport !== "stdio") return proposal;
  const refusal = unconfinable(proposal, `soba-gate protect --unsandboxed ${entry.id}`);
  if (refusal) throw refusal;
  if (sandboxed && programError) throw programError;
  return proposal;
}
