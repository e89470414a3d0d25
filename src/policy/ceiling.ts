/** A ceiling, applied after an entry's own permissions. It can only take away. Each refusal names its file and rule. */

import { GateError } from "../base/errors.js";
import type { WrittenCeiling } from "./config/ceiling.js";
import { TRUST_MODES } from "./config/entry.js";
import { type HostCeiling, type HostRule, parseHostRule } from "./network.js";
import type { RequestedPackage } from "./packages.js";
import { allowsPackage, deniesPackage } from "./packages.js";
import type { Permissions } from "./permissions.js";

export interface Subject {
  readonly permissions: Permissions;
  readonly unsandboxed: boolean;
  readonly packages: readonly RequestedPackage[];
}

export function restrict(permissions: Permissions, ceilings: readonly WrittenCeiling[]): Permissions {
  const forbidden = ceilings.flatMap(({ file, tools }) =>
    (tools?.deny ?? []).map((pattern) => ({ pattern, rule: `tools.deny "${pattern}" in ${file}` })),
  );
  return {
    ...permissions,
    tools: { ...permissions.tools, forbidden },
    network: { ...permissions.network, ceilings: ceilings.map(hostCeilingOf) },
  };
}

/** The rule that keeps a server from running at all. Lowering its trust instead would also take away its prompts. */
export function ruleAgainst(
  { permissions, unsandboxed, packages }: Subject,
  ceiling: WrittenCeiling,
): string | undefined {
  const { file, maxTrust = "dangerous", network, packages: { allow, deny = [] } = {} } = ceiling;
  const denied = deny.find((pattern) => packages.some((each) => deniesPackage(pattern, each)));
  const unlisted = allow && packages.some((each) => !allow.some((pattern) => allowsPackage(pattern, each)));
  const rule = [
    TRUST_MODES.indexOf(permissions.trustMode) > TRUST_MODES.indexOf(maxTrust) && `maxTrust "${maxTrust}"`,
    unsandboxed && ceiling.unsandboxed === false && "unsandboxed: false",
    unsandboxed && (network?.allow ?? network?.deny?.[0]) && "network, which only a sandbox can enforce,",
    denied && `packages.deny "${denied}"`,
    // The package is not quoted: its placeholders are filled in, and may hold a token.
    unlisted && "packages.allow, which does not name every package that it asks for,",
  ].find(Boolean);
  return rule ? `${rule} in ${file}` : undefined;
}

export function hostCeilingOf({ file, network = {}, place }: WrittenCeiling): HostCeiling {
  const rules = (key: "allow" | "deny"): HostRule[] | undefined =>
    network[key]?.map((text, index) => {
      const rule = parseHostRule(text);
      if (rule) return rule;
      const forms = 'Write "api.example.com", "*.example.com" or "localhost:5432", with no scheme or path.';
      throw new GateError("config_invalid", `${place(["network", key, index])}: This is not a host.`, forms);
    });
  return { file, allow: rules("allow"), deny: rules("deny") ?? [] };
}
