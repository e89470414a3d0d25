/** A validated `.soba/mcp.json`. Defaults are applied; placeholders and `~/` are not expanded. */
import type { ArgumentRule, Labels } from "./schema/limiting.js";

/** From the least trust to the most. */
export const TRUST_MODES = ["safe", "normal", "dangerous"] as const;

export type TrustMode = (typeof TRUST_MODES)[number];
export type Verdict = "allow" | "ask" | "deny";

/** The `permissions` block as written. An absent `write` or `network` differs from an empty one under `dangerous`. */
export interface Grants {
  readonly read?: readonly string[];
  readonly write?: readonly string[];
  readonly hide?: readonly string[];
  readonly network?: readonly string[];
  readonly installNetwork?: readonly string[];
  readonly listen?: readonly number[];
  readonly secrets?: Readonly<Record<string, readonly string[]>>;
  readonly unixSockets?: boolean;
  readonly sampling?: Verdict;
  readonly tools?: Readonly<Record<string, Verdict>>;
  /** When present, every tool that is not named here is denied. */
  readonly onlyTools?: readonly string[];
  readonly rules?: readonly ArgumentRule[];
  /** For each host, the only requests that it gets. */
  readonly requests?: Readonly<Record<string, readonly string[]>>;
}

export interface Limits {
  readonly memoryMb: number;
  readonly processes: number;
  readonly tmpMb: number;
}

export type Auth =
  | { readonly type: "none" }
  | { readonly type: "bearerEnv"; readonly env: string }
  | { readonly type: "apiKeyEnv"; readonly header: string; readonly env: string }
  | OAuthSettings
  | ClientCredentialsSettings;

export interface OAuthSettings {
  readonly type: "oauth";
  readonly clientId?: string;
  readonly clientSecretEnv?: string;
  readonly clientMetadataUrl?: string;
  readonly scopes?: readonly string[];
  readonly redirectUri?: string;
  readonly resource?: string | false;
  readonly assumePkce?: boolean;
}

/** It has one of the two variables. */
export interface ClientCredentialsSettings extends Pick<OAuthSettings, "clientSecretEnv" | "scopes" | "resource"> {
  readonly type: "clientCredentials";
  readonly clientId: string;
  readonly privateKeyEnv?: string;
  readonly keyId?: string;
  readonly issuer?: string;
}

interface CommonEntry {
  readonly id: string;
  readonly name: string;
  readonly trustMode: TrustMode;
  readonly enabled: boolean;
  /** These three only where the file sets them: a written limit is stricter than its default. */
  readonly timeoutMs?: number;
  readonly startupTimeoutMs?: number;
  readonly maxOutputBytes?: number;
  readonly pinTools: boolean;
  readonly labels?: Labels;
  readonly permissions: Grants;
}

export interface StdioEntry extends CommonEntry {
  readonly transport: "stdio";
  readonly command: string;
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly cwd: string;
  /** Only what the file sets; the policy supplies the defaults. */
  readonly limits: Partial<Limits>;
  /** For one of the user's own servers: what is added to its grants in the project at each path. */
  readonly projects?: Readonly<
    Record<string, Pick<Grants, "read" | "write" | "network" | "installNetwork" | "listen">>
  >;
}

export interface RemoteEntry extends CommonEntry {
  readonly transport: "streamableHttp" | "sse";
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly auth: Auth;
}

export type Entry = StdioEntry | RemoteEntry;
