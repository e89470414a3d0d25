/** What `add`, `import` and `protect` share: new entries in a draft of the file, with their literal tokens taken out. */
import type { Draft } from "../config/edit.js";
import type { Fields } from "../config/import/foreign.js";
import { Literals } from "../config/import/literals.js";
import type { ServerConfig } from "../config/load.js";
import { variablesIn } from "../config/placeholders.js";
import { launchesItself, type Proposal, propose } from "../consent/proposal.js";
import { GateError } from "../errors.js";
import type { GatewayCore } from "../manage/gateway.js";
import type { Secret } from "../redact/secret.js";
import type { Row } from "../words/layout.js";
import { grantImplied } from "./grants.js";

type Adding = Pick<GatewayCore, "project" | "secrets" | "outlet">;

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
  readonly proposal: Proposal;
  /** The grants that it was given, each with its reason. */
  readonly grants: readonly Row[];
  readonly tokens: ReadonlyMap<string, Secret>;
}

export class Additions {
  /** The tokens that were taken out, by the names of their variables. */
  readonly tokens = new Map<string, Secret>();
  readonly #core: Adding;
  readonly #draft: Draft;
  readonly #literals: Literals;

  constructor(core: Adding, draft: Draft, { prefix, stored }: Naming = {}) {
    const env = core.project.exported;
    this.#core = core;
    this.#draft = draft;
    const inUse = [
      ...core.secrets.list(),
      ...draft.config.servers.flatMap(({ entry }) => (entry ? variablesIn(entry) : [])),
    ];
    this.#literals = new Literals((name, value) => {
      const held = env[name] ?? stored?.get(name)?.reveal();
      return held === undefined ? inUse.includes(name) : held !== value;
    }, prefix);
  }

  /** One that would not load, or that `check` refuses, leaves the draft as it was. */
  add(id: string, written: Fields, { unsandboxed, check }: Trial = {}): Addition {
    const [draft, { project, outlet }] = [this.#draft, this.#core];
    if (draft.config.servers.some((server) => server.id === id)) {
      throw new GateError("usage", `There is already a server "${id}".`, "Pick another id, or edit that entry.");
    }
    const lifted = this.#literals.lift(id, written);
    const found = [...this.#literals.found];
    for (const [, secret] of found) outlet.redactor.addFound(secret);
    return draft.addServer(id, lifted, (bare) => {
      const { entry } = propose(bare, project);
      if (entry.transport === "stdio" && launchesItself(entry)) {
        throw new GateError("usage", "It launches soba-gate itself.", "Keep that entry in your host's config only.");
      }
      const tokens = new Map(found.filter(([name]) => variablesIn(entry).includes(name)));
      const values = Object.fromEntries([...tokens].map(([name, secret]) => [name, secret.reveal()]));
      const grants = unsandboxed
        ? []
        : grantImplied(draft, bare, { ...project, exported: { ...project.exported, ...values } });
      const proposal = propose(draft.config.servers.at(-1) as ServerConfig, project, { unsandboxed });
      check?.(proposal);
      for (const [name, secret] of tokens) this.tokens.set(name, secret);
      const { id: _, ...granted } = draft.valueAt(bare.path) as Fields;
      return { entry: granted, proposal, grants, tokens };
    });
  }
}
