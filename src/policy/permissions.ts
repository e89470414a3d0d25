import type { Limits, TrustMode, Verdict } from "./config/entry.js";
import type { HostRule, NetworkPolicy } from "./network.js";

/** The defaults that an approval was given under. See `consent/terms.ts`. */
export const TERMS_VERSIONS = [1, 2] as const;
export type TermsVersion = (typeof TERMS_VERSIONS)[number];
export const CURRENT_TERMS: TermsVersion = 2;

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
