/** From the hosts that an install was refused to the command that would open them. */

import { advise, type Hint, usersCure } from "../base/hint.js";
import type { Endpoint } from "../gate/network/network-gate.js";
import type { Install } from "../gate/start/install.js";
import { isAddress, zoneOf } from "../policy/addresses.js";
import { isHostName, ruleFor } from "../policy/network.js";
import { REDIRECTS } from "./known.js";
import { allowCommand } from "./words/suggestions.js";

const MOST_NAMED = 8;

/** It also keeps them for `allow --suggested`. */
export function adviseOnInstall(
  install: Pick<Install, "proposal" | "lacked">,
  refused: readonly Endpoint[],
): Hint | undefined {
  const grantable = refused.filter(({ host }) => (isAddress(host) ? zoneOf(host) !== "link-local" : isHostName(host)));
  const rules = grantable
    .map(({ host, port }) => ruleFor(host, port))
    .flatMap((rule) => [rule, ...(REDIRECTS.get(rule) ?? [])]);
  const needs = [...new Set(rules)]
    .slice(0, MOST_NAMED)
    .filter((rule) => install.lacked(rule))
    .map((value) => ({ key: "installNetwork" as const, value, why: "" }));
  if (needs.length === 0) return undefined;
  return advise`Its install was refused a host. ${usersCure(allowCommand(install.proposal.entry.id, { needs }))}`;
}
