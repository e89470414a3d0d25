/** One server's approvals: whether one fits its entry as that is now, and the only writes to them. */

import type { ApproveEvent } from "../../audit/events.js";
import { Receipt } from "../../audit/log.js";
import { stampOf } from "../../base/document.js";
import { GateError } from "../../base/errors.js";
import { FileWatch } from "../../base/file-watch.js";
import { advise, cli } from "../../base/hint.js";
import type { StdioEntry } from "../../policy/config/entry.js";
import type { ServerConfig } from "../../policy/config/load.js";
import { loadConfig } from "../../policy/config/load.js";
import type { Answer } from "../api.js";
import type { Project } from "../project.js";
import { settingsDirectories } from "./ceilings.js";
import type { Approval, ConsentFile, Granted, StoredConsent } from "./consent-file.js";
import { consentFileOf, identityOf } from "./consent-file.js";
import { flowsToAccept } from "./flow-settings.js";
import type { Migrations } from "./migrations.js";
import { type Located, registriesOf } from "./program.js";
import type { Basis, Proposal } from "./proposal.js";
import { locate, propose, refuseBarred, refuseUnconfinable } from "./proposal.js";
import { givesLess } from "./rank.js";
import { RememberedAnswers } from "./remembered-answers.js";
import { searchPathsFor } from "./search-path.js";
import { TERMS_VERSION, termLines } from "./terms.js";

export interface ApprovalStatus {
  /** On the basis of `approval`, or else as it would be approved now. */
  readonly proposal: Proposal;
  readonly approval: Approval | undefined;
}

export class Approvals {
  readonly path: string;
  readonly answers: RememberedAnswers;
  readonly #file: ConsentFile;
  readonly #project: Project;
  readonly #migrations: Migrations;
  /** One that was given for this gateway alone. It lapses when any process stores another, or revokes. */
  #forSession: { readonly approval: Approval; readonly over: string } | undefined;
  #changes = 0;
  #watches: FileWatch[] = [];

  constructor(project: Project, id: string, migrations: Migrations) {
    this.#migrations = migrations;
    this.#file = consentFileOf(project, id);
    this.#project = project;
    this.path = this.#file.path;
    this.answers = new RememberedAnswers(this.#file, project.owner, (granted) => this.#stillStored(granted));
  }

  /** Changes whenever the approvals may have. It is cheap enough to take for every call. */
  get stamp(): string {
    return `${this.#changes} ${stampOf(this.path)}`;
  }

  /** Calls `look` soon after `stamp` may have changed, until the watch is closed. */
  watch(look: () => void): FileWatch {
    // To move the state directory away changes nothing inside it.
    const watch = new FileWatch(() => [this.path, this.#project.places.stateRoot], look);
    this.#watches = [...this.#watches.filter(({ isClosed }) => !isClosed), watch];
    return watch;
  }

  /** Whether it has never been approved or revoked. */
  get isNew(): boolean {
    return stampOf(this.path) === "";
  }

  /** The newest approval, whether or not it still fits the entry. */
  last(config: ServerConfig): Approval | undefined {
    return this.#current(this.#file.read(), config)[0];
  }

  statusOf(config: ServerConfig): ApprovalStatus {
    return (
      this.#fitting(this.#file.read(), config) ?? { proposal: propose(config, this.#project), approval: undefined }
    );
  }

  /** Throws unless the entry may run. That is a check, and no proof: see `Approved`. */
  require(config: ServerConfig): Granted {
    const stored = this.#file.read();
    const fitting = this.#fitting(stored, config);
    const proposal = fitting?.proposal ?? propose(config, this.#project);
    const { id, enabled } = proposal.entry;
    if (!enabled)
      throw new GateError(
        "server_disabled",
        `"${id}" is disabled.`,
        `Set "enabled": true in ${this.#project.configFile}`,
      );
    refuseBarred(proposal);
    refuseUnconfinable(proposal);
    if (fitting) return { ...fitting, revokedAt: stored?.revokedAt };
    const [last] = this.#current(stored, config);
    const change =
      last && hidesLess(proposal, last) ? "would run under Landlock, and not bubblewrap as when" : "has changed since";
    throw notApproved(id, last && `"${id}" ${change} it was approved.`);
  }

  /** Whether what was granted still stands, or a wider approval of the same command does. False if that cannot be read. */
  covers(granted: Granted): boolean {
    try {
      if (this.#stillStored(granted)) return true;
      const { entry, commandDigest } = granted.proposal;
      const config = loadConfig(this.#project.configFile).servers.find(({ id }) => id === entry.id);
      const now = config && this.require(config);
      if (!now || now.revokedAt !== granted.revokedAt) return false;
      return now.proposal.commandDigest === commandDigest && !givesLess(now.proposal, granted.proposal);
    } catch {
      return false;
    }
  }

  /**
   * Finds the program that is really about to run, now that its placeholders are filled in, and throws unless it comes
   * from where the approved one did. If the approval has no `brings` list yet, the current one is stored.
   */
  async programFor(granted: Granted, config: ServerConfig, entry: StdioEntry): Promise<Located> {
    const { proposal, approval } = granted;
    const program = locate(entry, proposal, config, this.#project);
    refuseBarred(proposal, program);
    const moved = proposal.terms.origin !== "unknown" && program.origin !== proposal.terms.origin;
    if (moved || bringsMore(program, approval))
      throw notApproved(entry.id, `The program of "${entry.id}" now comes from somewhere else.`);
    if (registriesOf(program).some((url) => !proposal.terms.registries?.includes(url)))
      throw new GateError(
        "not_approved",
        `"${entry.id}" names a registry that was not shown when it was approved.`,
        advise`Export the variable that names it, or write its URL in the entry. Then run ${cli(`approve ${entry.id}`)}`,
      );
    if (!approval.brings && program.brings) await this.#amend(approval, { brings: program.brings });
    if (approval.searchPath !== undefined) await this.keepSearchPath(approval, proposal);
    return program;
  }

  /** For an approval that holds under this proposal's PATH: hosts with another PATH then run the same program. */
  async keepSearchPath(approval: Approval, { program, searchPath }: Proposal): Promise<void> {
    if (program && approval.searchPath !== searchPath) await this.#amend(approval, { searchPath });
  }

  /** A project's setting that is in force without a yes can only be a stricter one. It is kept, so that no pull takes it back. */
  async keepStricterFlows({ proposal, approval }: Omit<Granted, "revokedAt">, config: ServerConfig): Promise<void> {
    const isNew = config.flows === proposal.flows.verdict && config.flows !== approval.flows?.project;
    const flows = isNew && flowsToAccept(config, this.#project);
    if (flows) await this.#amend(approval, { flows });
  }

  /** Takes the audit record of the user's yes. Only the answer "always" is stored; any other lasts for this gateway. */
  async keep(proposal: Proposal, receipt: Receipt<ApproveEvent>, answer: Answer, previous?: Approval): Promise<void> {
    const { digest, unsandboxed } = Receipt.redeem(receipt);
    const { terms, commandDigest, program, underLandlock, searchPath } = proposal;
    const approval: Approval = {
      digest,
      termsVersion: TERMS_VERSION,
      unsandboxed,
      underLandlock,
      withheld: terms.withheld,
      terms: termLines(terms),
      command: commandDigest,
      brings: program?.brings,
      searchPath: program && searchPath,
      flows: proposal.acceptedFlows,
    };
    this.#forSession = answer === "always" ? undefined : { approval, over: stateOf(this.#file.read()) };
    this.#noteChange();
    // The state directory exists by now, so this also stores where the user's policy is.
    settingsDirectories(this.#project);
    const project = this.#project.owner;
    if (answer === "always") await this.#file.update((stored) => ({ ...stored, project, approval, previous }));
  }

  async forgetPrevious(): Promise<void> {
    // It gives nothing that the user has not approved, so it does no harm if it has to stay.
    await this.#file.update((stored) => stored && { ...stored, previous: undefined }).catch(() => {});
  }

  async revoke(): Promise<void> {
    this.#forSession = undefined;
    this.#noteChange();
    this.answers.forgetSession();
    // Removing the file takes no space, so a full disk cannot keep a server approved.
    await this.#file.replace({ project: this.#project.owner, revokedAt: Date.now() }).catch(() => this.#file.remove());
  }

  #noteChange(): void {
    this.#changes++;
    for (const watch of this.#watches) watch.changed();
  }

  #fitting(stored: StoredConsent | undefined, config: ServerConfig): Omit<Granted, "revokedAt"> | undefined {
    for (const approval of config.error ? [] : this.#current(stored, config)) {
      for (const searchPath of searchPathsFor(approval.searchPath, this.#project.env.PATH)) {
        const proposal = propose(config, this.#project, { ...approval, searchPath });
        const fits = proposal.digest === approval.digest && !bringsMore(proposal.program, approval);
        if (fits && !hidesLess(proposal, approval)) return { proposal, approval };
      }
    }
    return undefined;
  }

  /** Newest first, on today's terms. */
  #current(stored: StoredConsent | undefined, config: ServerConfig): Approval[] {
    const { env } = this.#project;
    const entry = { searchPath: env.PATH, propose: (basis: Basis) => propose(config, this.#project, basis) };
    return this.#inForce(stored).map((each) =>
      each.termsVersion === TERMS_VERSION ? each : this.#migrations.approval(each, entry),
    );
  }

  #inForce(stored: StoredConsent | undefined): Approval[] {
    if (this.#forSession?.over === stateOf(stored)) return [this.#forSession.approval];
    return [stored?.approval, stored?.previous].filter((each) => each !== undefined);
  }

  #stillStored({ approval, revokedAt }: Granted): boolean {
    const stored = this.#file.read();
    return stored?.revokedAt === revokedAt && this.#inForce(stored).map(identityOf).includes(identityOf(approval));
  }

  async #amend(approval: Approval, more: Partial<Approval>): Promise<void> {
    await this.#file.update((now) =>
      now?.approval && identityOf(now.approval) === identityOf(approval)
        ? { ...now, approval: { ...now.approval, ...more } }
        : now,
    );
  }
}

export function notApproved(id: string, cause = `"${id}" is not approved in this project.`): GateError {
  return new GateError("not_approved", cause, advise`Run ${cli(`approve ${id}`)}`);
}

export function bringsMore(program: Located | undefined, { brings }: Approval): boolean {
  return brings !== undefined && (program?.brings ?? []).some((each) => !brings.includes(each));
}

function hidesLess({ underLandlock }: Proposal, approval: Approval): boolean {
  return underLandlock && !approval.underLandlock && !approval.unsandboxed;
}

/** Differs after each stored approval and each revoke. */
function stateOf(stored: StoredConsent | undefined): string {
  return `${stored?.approval && identityOf(stored.approval)} ${stored?.revokedAt}`;
}
