/** Gets a server's image, and says which hosts the pull may reach. */
import type { Approved } from "../../gate/approval/approvals.js";
import { InstallHosts } from "../../gate/network/install-network.js";
import type { Using } from "../../gate/start/connector.js";
import type { Dialer } from "../../net/dial.js";
import type { Gatekeeper } from "../../net/sandbox/broker.js";
import { zoneOf } from "../../policy/addresses.js";
import type { Container } from "../../policy/container/container.js";
import { DIGEST, DOCKER_HUB, type Reference } from "../../policy/container/reference.js";
import { admitsAddress, admitsConnection, forbiddenBy, parseHostRule } from "../../policy/network.js";
import { lockOf } from "../launch.js";
import type { LockedServer } from "../packages/lockfile.js";
import type { Tried } from "../packages/reach.js";
import { type ImageStore, requestFor } from "./store.js";

export type Pulling = Using<"project" | "store" | "sanitizer" | "recorder" | "audience" | "dial">;

const MOST_REFUSALS = 20;

export async function pullImage<How extends "ensure" | "update" | "newest">(
  parts: Pulling,
  approved: Approved,
  { reference }: Container,
  how: How,
  signal: AbortSignal = new AbortController().signal,
): Promise<Awaited<ReturnType<ImageStore[How]>>> {
  const { project, store, sanitizer, recorder } = parts;
  const locked = lockOf(project)?.get(approved.entry.id)?.package;
  const fits = locked?.request === requestFor(reference) && DIGEST.test(locked.version);
  if (locked && !fits)
    sanitizer.notice("The lock is for another image, and is not used. To renew it, run soba-gate lock");
  const hosts = new InstallHosts(parts, approved);
  const reach = new PullReach(reference, hosts, parts.dial);
  try {
    const outcome = await store.images[how]({
      reference,
      places: project.places,
      env: project.env,
      gate: reach,
      signal,
      // A digest in the entry is what was approved, whatever a lock says.
      locked: fits && !reference.version.startsWith("@") ? locked.version : undefined,
      refusals: () => reach.refusals(),
      onSecret: (value) => sanitizer.redactor.addFound(value),
      onPulling: () => sanitizer.notice(`Pulling ${requestFor(reference)}…`),
      onPulled(digest) {
        recorder.before({ type: "install", package: reference.name, version: digest });
        sanitizer.notice(`Pulled ${reference.name} ${digest}.`);
      },
    });
    return outcome as Awaited<ReturnType<ImageStore[How]>>;
  } finally {
    hosts.close();
  }
}

/**
 * The registry that the entry names, wherever it is, and the public hosts to which that sends skopeo for tokens and
 * layers. A private one needs `installNetwork`. Only skopeo is behind this gate: nothing of the image runs.
 */
class PullReach implements Gatekeeper {
  readonly #registry: string;
  readonly #hosts: InstallHosts;
  readonly #dial: Dialer;
  readonly #refused: Tried[] = [];
  #ceiling: string | undefined;

  constructor({ registry }: Reference, hosts: InstallHosts, dial: Dialer) {
    this.#registry = registry === DOCKER_HUB ? `registry-1.${DOCKER_HUB}` : registry;
    this.#hosts = hosts;
    this.#dial = dial;
  }

  lookedUp(): void {}

  refused(host: string, port: number): void {
    const ceiling = forbiddenBy(this.#hosts.policy.ceilings, host, port);
    if (ceiling) this.#ceiling = `The pull needs ${host}, which is refused by ${ceiling}.`;
    if (this.#refused.length < MOST_REFUSALS) this.#refused.push({ host, port, allowed: false });
    this.#hosts.record({ host, port }, { allowed: false, by: "policy" }, ceiling);
  }

  async open(host: string, port: number): ReturnType<Dialer> {
    const { policy } = this.#hosts;
    const rule = parseHostRule(this.#registry);
    const isRegistry = rule !== undefined && admitsConnection(rule, host, port);
    const admits = (address: string): boolean =>
      isRegistry ? zoneOf(address) !== "link-local" : admitsAddress(policy, host, port, address);
    const connect = forbiddenBy(policy.ceilings, host, port) ? undefined : await this.#dial(host, port, admits);
    if (connect) this.#hosts.record({ host, port }, { allowed: true, by: "policy" });
    else this.refused(host, port);
    return connect;
  }

  refusals(): string | undefined {
    return this.#ceiling ?? this.#hosts.advise(this.#refused);
  }
}

/** Undefined unless the server runs an image. With `newest`, nothing is pulled. */
export async function updateImage(
  parts: Pulling & Using<"config">,
  how: "update" | "newest",
): Promise<{ name: string; from: string | null; to: string } | undefined> {
  const { config, project, store, sanitizer } = parts;
  const approved = store.consent.require(config);
  const container = approved.image?.container;
  if (!container) return undefined;
  const from = store.images.recorded(container.reference)?.digest ?? null;
  const { digest } = await pullImage(parts, approved, container, how);
  if (how === "update" && lockOf(project)?.has(config.id))
    sanitizer.notice(`The lock is as it was. To renew it, run soba-gate lock ${config.id}`);
  return { name: container.reference.name, from, to: digest };
}

export async function imageToLock(parts: Pulling & Using<"config">): Promise<LockedServer["package"]> {
  const approved = parts.store.consent.require(parts.config);
  const container = approved.image?.container;
  if (!container) return undefined;
  const { request, digest } = await pullImage(parts, approved, container, "ensure");
  return { request, name: container.reference.name, version: digest };
}
