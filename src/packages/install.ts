/**
 * Installs a launcher's packages into a directory, in sandboxes that have no project and none of the entry's secrets.
 *
 * No host is built in. First the user's own package manager asks its registry about the one package; the hosts that
 * it reaches then, and those in the user's settings, are all that the package's dependencies and scripts can reach.
 */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { GateError } from "../errors.js";
import type { Gatekeeper } from "../net/broker.js";
import { systemDialer } from "../net/dial.js";
import { timeLimit } from "../net/time-limit.js";
import {
  admitsAddress,
  admitsConnection,
  authorityOf,
  type HostRule,
  parseHostRule,
  type Reach,
} from "../policy/network.js";
import { trustedCertificates } from "../sandbox/environment.js";
import { type Outcome, runErrand } from "../sandbox/errand.js";
import type { Search } from "../sandbox/programs/executable.js";
import { type PackageRequest, sourceHostsOf, sourceOf } from "../sandbox/programs/launchers.js";
import { SANDBOX_PACKAGE } from "../sandbox/system.js";
import type { Contents, Manager } from "./manager.js";
import { nodeManager } from "./node-managers.js";
import type { Runtime } from "./runtime.js";
import { urlsIn } from "./settings.js";
import { uvManager } from "./uv-manager.js";

export interface Installation {
  readonly request: PackageRequest;
  readonly runtime: Runtime;
  readonly search: Search;
  readonly env: NodeJS.ProcessEnv;
  readonly signal: AbortSignal;
  onSecret(value: string): void;
  onProgress(message: string): void;
  onConnection(host: string, port: number, allowed: boolean): void;
}

const INSTALL_MINUTES = 15;

/** `version` repeats an earlier install; without it the request is resolved afresh. */
export async function install(job: Installation, directory: string, version: string | undefined): Promise<Contents> {
  const { request, runtime, search, env } = job;
  const manager = (request.launcher === "uvx" ? uvManager : nodeManager)(request, runtime, search, env);
  const { settings } = manager;
  for (const credential of settings.credentials) job.onSecret(credential);
  const [first = "", ...others] = request.specs;
  const specs = [version ? manager.exactly(first, version) : first, ...others];
  const sourceHosts = sourceHostsOf(request);
  // A git package is built as it is fetched.
  const withCredentials =
    settings.credentials.length > 0 && !specs.some((spec) => sourceOf(request.launcher, spec).git);
  const steps = new Steps(job, manager, directory, [...settings.urls, ...sourceHosts.map((host) => `https://${host}`)]);
  writeFileSync(join(directory, "package.json"), '{"private":true}\n');

  job.onProgress(`Installing ${specs.join(" ")} with ${request.launcher}…`);
  const survey = await steps.run(manager.survey(specs), { credentials: true, learning: true });
  if (survey.succeeded && request.launcher === "bunx") steps.allow(urlsIn(survey.output));
  for (const command of manager.install(specs, withCredentials)) {
    const outcome = await steps.run(command, { credentials: withCredentials || settings.credentials.length === 0 });
    if (!outcome.succeeded) throw steps.failure(`${first} could not be installed.`, outcome);
  }
  const contents = manager.inspect(directory);
  if (!contents) throw steps.failure(`${first} left no package to run.`, { succeeded: false, output: "" });

  const scripts = settings.runsScripts && manager.scripts(directory);
  if (scripts) {
    job.onProgress("Running its install scripts, with no credentials…");
    const outcome = await steps.run(scripts, { credentials: false });
    // Most such scripts only fetch something optional.
    if (!outcome.succeeded)
      job.onProgress(steps.failure("An install script failed; the server may still work.", outcome).message);
  }
  return contents;
}

class Steps {
  readonly #job: Installation;
  readonly #manager: Manager;
  readonly #directory: string;
  readonly #hosts: HostRule[] = [];
  readonly #blocked = new Set<string>();
  readonly #reach: Reach;
  readonly #deadline = timeLimit(INSTALL_MINUTES * 60_000);

  constructor(job: Installation, manager: Manager, directory: string, urls: readonly string[]) {
    this.#job = job;
    this.#manager = manager;
    this.#directory = directory;
    this.allow(urls);
    // A company's registry and its file store are often at private addresses. A link-local one must be named.
    this.#reach = { granted: [...this.#hosts], zones: ["private", "loopback"] };
  }

  allow(urls: readonly string[]): void {
    this.#hosts.push(...urls.flatMap((url) => (URL.canParse(url) && parseHostRule(new URL(url).host)) || []));
  }

  async run(
    args: string[],
    { credentials, learning = false }: { credentials: boolean; learning?: boolean },
  ): Promise<Outcome> {
    const { tool, settings, env } = this.#manager;
    const certificates = trustedCertificates(settings.networkEnv);
    const publicEnv = Object.entries(settings.env).filter(
      ([, value]) => !settings.credentials.some((secret) => value.includes(secret)),
    );
    const files = Object.entries(credentials ? settings.files : settings.publicFiles);
    const outcome = await runErrand({
      program: tool,
      args,
      places: this.#job.search.places,
      cwd: SANDBOX_PACKAGE,
      env: {
        ...certificates.env,
        ...env,
        ...(credentials ? settings.env : Object.fromEntries(publicEnv)),
        NO_COLOR: "1",
      },
      own: [
        { kind: "write", path: SANDBOX_PACKAGE, source: this.#directory },
        ...files.map(([path, content]) => ({ kind: "text" as const, path, content })),
        ...certificates.mounts,
      ],
      network: { gate: this.#gate(learning) },
      signal: AbortSignal.any([this.#job.signal, this.#deadline]),
    });
    if (this.#job.signal.aborted)
      throw new GateError("aborted", "The install was cancelled.", "Start the server again.");
    return outcome;
  }

  failure(cause: string, { output }: Outcome): GateError {
    const blocked = [...this.#blocked].slice(0, 5).join(", ");
    const lines = [
      cause,
      this.#deadline.aborted && `It took longer than the limit of ${INSTALL_MINUTES} minutes.`,
      blocked && `An install reaches only your registry; it was refused ${blocked}.`,
      output.trim(),
    ];
    const hint =
      "Check the package's name and your registry settings, or install it yourself and name its program in the entry.";
    return new GateError("install_failed", lines.filter(Boolean).join("\n"), hint);
  }

  #gate(learning: boolean): Gatekeeper {
    const dial = systemDialer(this.#manager.settings.networkEnv);
    const refused = (host: string, port: number): undefined => {
      if (this.#blocked.size < 100) this.#blocked.add(authorityOf(host, port));
      this.#job.onConnection(host, port, false);
    };
    return {
      lookedUp: () => {},
      refused,
      open: async (host, port) => {
        const known = this.#hosts.some((rule) => admitsConnection(rule, host, port));
        if (!known && !learning) return refused(host, port);
        if (!known) this.#hosts.push({ host, wildcard: false, ports: [port] });
        const connect = await dial(host, port, (address) => admitsAddress(this.#reach, host, port, address)).catch(
          (error) => {
            this.#job.onConnection(host, port, true);
            throw error;
          },
        );
        if (!connect) return refused(host, port);
        this.#job.onConnection(host, port, true);
        return connect;
      },
    };
  }
}
