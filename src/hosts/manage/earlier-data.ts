/** An edit to a command line gives a server a new HOME. This finds what it kept in the old one. */

import { basename } from "node:path";
import type { Approval } from "../../gate/approval/consent-file.js";
import type { Proposal } from "../../gate/approval/proposal.js";
import { commandLineIn } from "../../gate/approval/terms.js";
import type { Homes } from "../../gate/servers/homes.js";
import { packageRequestOf, registrySpec } from "../../install/programs/launchers.js";
import { scriptOf } from "../../policy/command-line.js";
import { masked } from "../../policy/config/credentials.js";
import { isScript } from "../../policy/config/placeholders.js";

/** `home` is what may be carried over. Another program is never offered it: it may hold the first one's logins. */
export function earlierData(
  homes: Homes,
  last: Approval | undefined,
  proposal: Proposal,
): { home?: string; notes: string[] } {
  const kept = proposal.sandboxed && proposal.permissions.keepsHome ? homes.withData() : [];
  if (kept.includes(homes.pathOf(proposal.commandDigest))) return { notes: [] };
  const [command, args, cwd] = commandLineIn(last?.terms ?? []);
  const home = homes.pathOf(last?.command ?? "");
  const now = masked(proposal.entry);
  const same =
    now.transport === "stdio" && now.cwd === cwd && programOf(command, args) === programOf(now.command, now.args);
  if (kept.includes(home) && same)
    return { home, notes: ["It has data from its earlier command line. The next question offers to carry that over."] };
  return { notes: kept.map((path) => `Its HOME starts empty. The data of an earlier command line stays in ${path}`) };
}

/** The package whatever its version, or the command and its script whatever their options, or else the whole line. */
function programOf(command: string, args: readonly string[]): string {
  try {
    const request = packageRequestOf([basename(command), ...args]);
    if (request) return request.specs.map((spec) => registrySpec(request.launcher, spec)?.name ?? spec).join(" ");
  } catch {
    // A launcher's line that cannot be read is compared as any other.
  }
  const isScriptLine = args.some((_, index) => isScript([command, ...args], index + 1));
  const module = args.includes("-m") ? args[args.indexOf("-m") + 1] : undefined;
  const named = isScriptLine ? undefined : (scriptOf(command, args) ?? module);
  return JSON.stringify([command, named ?? args]);
}
