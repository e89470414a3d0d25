import type { Limits, TrustMode, Verdict } from "./config/entry.js";
import type { HostRule, NetworkPolicy } from "./network.js";
import { formatHostRule } from "./network.js";

/** What an entry has by default, and an approval can leave out. */
export const WITHHOLDABLE = [
  /** Asking for the host's model. */
  "sampling",
  /** "Any public host" beyond the usual ports. */
  "unusualPorts",
  /** The parts of the project's git repository that lie outside it, and the user's name and e-mail. */
  "repository",
  /** Packages that are installed above the project or for the whole machine. */
  "outsidePackages",
  /** An install by the gateway: the command runs as an ordinary program. */
  "install",
] as const;

export type Withheld = readonly (typeof WITHHOLDABLE)[number][];

/** One item of `permissions`. A path in it is absolute. */
export type GrantItem =
  | { readonly key: "read" | "write" | "network" | "installNetwork"; readonly value: string }
  | { readonly key: "listen"; readonly value: number }
  | { readonly key: "unixSockets"; readonly value: true };

/** What one server may do. It is derived from the local entry alone. */
export interface Permissions {
  readonly trustMode: TrustMode;
  readonly tools: ToolPolicy;
  /** Real paths. Both include the project where the mode gives it. The sandbox adds the masks inside them. */
  readonly read: readonly string[];
  readonly write: readonly string[];
  readonly keepsHome: boolean;
  readonly network: NetworkPolicy;
  /** Hosts that an install may reach besides its registry. The server itself gets none of them. */
  readonly installNetwork: readonly HostRule[];
  /** Loopback ports of the sandbox that are forwarded from this machine's. */
  readonly listen: readonly number[];
  /** Variables that the server holds only a stand-in for, with the hosts that get the real value. */
  readonly secrets: Readonly<Record<string, readonly HostRule[]>>;
  readonly unixSockets: boolean;
  readonly sampling: Verdict;
  readonly limits: Limits;
}

export interface ToolPolicy {
  readonly rules: Readonly<Record<string, Verdict>>;
  readonly only: readonly string[] | undefined;
  readonly otherwise: Verdict;
  /** By a ceiling. */
  readonly forbidden?: readonly { readonly pattern: string; readonly rule: string }[];
}

/** One line for each thing that it gives, as in `write /home/ada/notes`. */
export function grantsIn(permissions: Permissions): string[] {
  const { trustMode, read, write, network, installNetwork, listen, secrets, unixSockets, sampling } = permissions;
  const lists = {
    trustMode: [trustMode],
    read,
    write,
    network: network.granted.map(formatHostRule),
    otherPublicHosts: [network.otherPublicHosts],
    installNetwork: installNetwork.map(formatHostRule),
    listen,
    standIn: Object.keys(secrets),
    unixSockets: unixSockets ? ["allow"] : [],
    sampling: [sampling],
  };
  return Object.entries(lists).flatMap(([key, values]) => values.map((value) => `${key} ${value}`));
}
