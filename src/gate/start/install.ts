/** All that the installer may do for one approved server. It has no other way to a process or to the network. */

import type { Hint } from "../../base/hint.js";
import type { Dialer } from "../../net/dial.js";
import { systemDialer } from "../../net/dial.js";
import type { NetworkPolicy } from "../../policy/network.js";
import type { Job, JobResult } from "../../sandbox/job.js";
import { runJob } from "../../sandbox/job.js";
import type { Approved } from "../approval/approved.js";
import type { Proposal } from "../approval/proposal.js";
import type { Origins, Stage } from "../network/install-network.js";
import { InstallNetwork } from "../network/install-network.js";
import type { Endpoint, NetworkParts } from "../network/network-gate.js";
import { NetworkGate } from "../network/network-gate.js";
import type { Project } from "../project.js";
import type { Reporter } from "../reporter.js";
import { checkProposed } from "./proposed-mounts.js";

export interface InstallParts extends NetworkParts {
  readonly project: Project;
  readonly dial: Dialer;
}

export type InstallJob = Omit<Job, "places" | "gatewayEnv" | "gatekeeper">;

export class Install {
  readonly project: Project;
  readonly proposal: Proposal;
  /** Aborts when the caller gives up, and on a revoke. */
  readonly signal: AbortSignal;
  readonly #approved: Approved;
  readonly #reporter: Reporter;
  readonly #dial: Dialer;
  readonly #gate: NetworkGate;
  /** For the hosts besides its registry: `installNetwork`, and those that the user agrees to. */
  readonly #others: NetworkPolicy;

  private constructor(approved: Approved, { project, router, reporter, dial }: InstallParts, signal: AbortSignal) {
    const { installNetwork, network } = approved.proposal.permissions;
    this.project = project;
    this.proposal = approved.proposal;
    this.signal = signal;
    this.#approved = approved;
    this.#reporter = reporter;
    this.#dial = dial;
    this.#gate = new NetworkGate(approved, "install", { router, reporter });
    this.#others = { granted: installNetwork, otherPublicHosts: "ask", ceilings: network.ceilings };
  }

  /** The time that `work` takes is not counted against the server. */
  static async during<T>(
    approved: Approved,
    parts: InstallParts,
    signal: AbortSignal,
    work: (install: Install) => Promise<T>,
  ): Promise<T> {
    const install = new Install(approved, parts, signal);
    try {
      return await parts.router.clock.pausedFor(() => work(install));
    } catch (error) {
      throw approved.signal.reason ?? error;
    } finally {
      install.#gate.close();
    }
  }

  networkFor(origins: Origins): InstallNetwork {
    const dial = origins.proxyEnv ? systemDialer(origins.proxyEnv) : this.#dial;
    return new InstallNetwork(this.#gate, this.#others, origins, dial);
  }

  /** Runs a program in a sandbox that has no project, and none of the entry's secrets. */
  run(job: InstallJob, online?: { readonly network: InstallNetwork; readonly stage: Stage }): Promise<JobResult> {
    const { places, env } = this.project;
    this.#approved.check();
    checkProposed(job.program.mounts, job.own ?? [], places);
    const gatekeeper = online?.network.gatekeeperFor(online.stage);
    return runJob({ ...job, places, gatewayEnv: env, gatekeeper, signal: AbortSignal.any([job.signal, this.signal]) });
  }

  /** Whether an install could reach a host besides its registry without asking. */
  allows(endpoint: Endpoint): boolean {
    return this.#gate.allowsUnasked(endpoint, this.#others);
  }

  /** The same, asking if need be. */
  async agreesTo(endpoint: Endpoint): Promise<boolean> {
    return (await this.#gate.decide(endpoint, this.#others)).allowed;
  }

  /** Writes the `install` record, or throws. Call it before the package is used. */
  record(name: string, version: string): void {
    this.#approved.check();
    this.#reporter.recordOrThrow({ type: "install", package: name, version });
  }

  notice(message: string | Hint): void {
    this.#reporter.notice(message);
  }

  /** A registry's credential, which is masked from now on. */
  addSecret(value: string): void {
    this.#reporter.sanitizer.redactor.addFound(value);
  }

  /** Keeps a host for `allow --suggested`. False if it may not be named. */
  lacked(rule: string): boolean {
    return this.#reporter.refused(this.proposal, { key: "installNetwork", value: rule });
  }
}
