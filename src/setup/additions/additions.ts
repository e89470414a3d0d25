/** What `add`, `import` and `protect` share: new entries for the config file, with their literal tokens taken out. */

import { attempt, GateError } from "../../base/errors.js";
import { type Proposal, propose } from "../../gate/approval/proposal.js";
import type { FullGateway } from "../../hosts/gateway.js";
import { launchesItself } from "../../policy/command-line.js";
import type { ServerConfig } from "../../policy/config/load.js";
import { namesIn, variablesIn } from "../../policy/config/placeholders.js";
import type { Row } from "../../redact/layout.js";
import type { Secret } from "../../redact/secret.js";
import { Draft } from "../config/edit.js";
import { merged } from "../hosts/merging.js";
import { type Fields, record } from "../import/foreign.js";
import { Literals } from "../import/literals.js";
import { grantImplied } from "./grants.js";
import { type StandIn, standInsFor } from "./stand-ins.js";

type Adding = Pick<FullGateway, "project" | "secrets" | "sanitizer">;

export interface Naming {
  /** Begins the name of each variable that stands for a token. */
  readonly prefix?: string;
  /** Stored secrets whose values are known, so that the same token keeps its name. */
  readonly stored?: ReadonlyMap<string, Secret>;
}

export interface Trial {
  readonly unsandboxed?: boolean;
  /** Throws to refuse the entry. */
  readonly check?: (proposal: Proposal) => unknown;
}

export interface Addition {
  /** As it is written. */
  readonly entry: Fields;
  readonly config: ServerConfig;
  readonly proposal: Proposal;
  /** The grants that it was given, each with its reason. */
  readonly grants: readonly Row[];
  readonly tokens: ReadonlyMap<string, Secret>;
  /** The same entry with stand-ins that are not known to work, for a caller that can try them. */
  readonly withStandIns?: Pick<Addition, "entry" | "proposal">;
}

export class Additions {
  /** The tokens that were taken out, by the names of their variables. */
  readonly tokens = new Map<string, Secret>();
  readonly entries = new Map<string, Fields>();
  /** The ids that are taken, in the file or here. */
  readonly ids: Set<string>;
  readonly #gateway: Adding;
  readonly #literals: Literals;

  constructor(gateway: Adding, { config: { servers } }: Draft, { prefix, stored }: Naming = {}) {
    const env = gateway.project.exported;
    this.#gateway = gateway;
    this.ids = new Set(
      servers.flatMap(({ id, path }) => [id, ...path.slice(-1).filter((key) => typeof key === "string")]),
    );
    const inUse = new Set([
      ...gateway.secrets.list(),
      ...servers.flatMap(({ entry }) => (entry ? variablesIn(entry) : [])),
    ]);
    this.#literals = new Literals((name, value) => {
      const held = env[name] ?? stored?.get(name)?.reveal();
      return held === undefined ? inUse.has(name) : held !== value;
    }, prefix);
  }

  /** Throws for one that would not load, or that `check` refuses. */
  add(id: string, written: Fields, { unsandboxed, check }: Trial = {}): Addition {
    const { project, sanitizer } = this.#gateway;
    if (this.ids.has(id))
      throw new GateError("usage", `There is already a server "${id}".`, "Pick another id, or edit that entry.");
    const extracted = this.#literals.extract(id, written);
    const names = [...namesIn(JSON.stringify(extracted)), String(record(extracted.auth).clientSecretEnv)];
    const tokens = new Map(
      names.flatMap((name) =>
        this.#literals.found.has(name) ? [[name, this.#literals.found.get(name) as Secret]] : [],
      ),
    );
    for (const secret of tokens.values()) sanitizer.redactor.addFound(secret);

    const { draft, server: bare } = Draft.alone(project.configFile, id, extracted);
    const { entry: parsed } = propose(bare, project);
    if (parsed.transport === "stdio" && launchesItself(parsed))
      throw new GateError("usage", "It launches soba-gate itself.", "Keep that entry in your agent's config only.");
    const values = Object.fromEntries([...tokens].map(([name, secret]) => [name, secret.reveal()]));
    const exported = { ...project.exported, ...values };
    const grants = unsandboxed ? [] : grantImplied(draft, bare, { ...project, exported });
    const config = draft.config.servers[0] as ServerConfig;
    const proposal = propose(config, project, { unsandboxed });
    check?.(proposal);

    const entry = draft.entries().get(id) as Fields;
    for (const [name, secret] of tokens) this.tokens.set(name, secret);
    this.entries.set(id, entry);
    this.ids.add(id);
    const untried = unsandboxed ? [] : standInsFor(proposal, exported).filter(({ isSure }) => !isSure);
    // A ceiling may forbid one of their hosts.
    const withStandIns = untried.length > 0 ? attempt(() => this.#withStandIns(id, entry, untried)) : undefined;
    return { entry, config, proposal, grants, tokens, withStandIns };
  }

  #withStandIns(id: string, plain: Fields, standIns: readonly StandIn[]): Addition["withStandIns"] {
    const { project } = this.#gateway;
    const secrets = Object.fromEntries(standIns.map(({ name, hosts }) => [name, hosts]));
    const entry = merged(plain, { permissions: { secrets } });
    const proposal = propose(Draft.alone(project.configFile, id, entry).server, project);
    return proposal.barredBy() ? undefined : { entry, proposal };
  }
}
