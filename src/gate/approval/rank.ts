/** Compares what two servers, or two approvals of one, may do. */

import { basename, resolve } from "node:path";
import { digestOf } from "../../base/digest.js";
import { upwards } from "../../base/disk.js";
import { credentialNames } from "../../policy/config/credentials.js";
import { namesIn, variablesIn } from "../../policy/config/placeholders.js";
import { formatHostRule } from "../../policy/network.js";
import { isWithin } from "../../policy/paths.js";
import { runsUnasked } from "../../sandbox/project/run-later.js";
import { maybeSecret } from "../../sandbox/project/secrets.js";
import type { Proposal } from "./proposal.js";

const OPENNESS = ["deny", "ask", "allow"];

/** Whether `a` may do anything that `b` may not. */
export function exceeds(a: Proposal, b: Proposal): boolean {
  const more = (of: (proposal: Proposal) => readonly string[], covers = (x: string, y: string) => x === y): boolean =>
    of(a).some((wanted) => !of(b).some((given) => covers(given, wanted)));
  if (more(variablesOf, (given, wanted) => wanted === given || wanted.startsWith(`${given} at `))) return true;
  if (!a.sandboxed || !b.sandboxed) return b.sandboxed;
  const mine = a.permissions;
  const theirs = b.permissions;
  return (
    (mine.trustMode === "dangerous" && theirs.trustMode !== "dangerous") ||
    more(grantedPaths, isWithin) ||
    more(({ permissions }) => permissions.write, isWithin) ||
    masksLess(a, b) ||
    more(({ permissions }) => permissions.network.granted.map(formatHostRule)) ||
    OPENNESS.indexOf(mine.network.otherPublicHosts) > OPENNESS.indexOf(theirs.network.otherPublicHosts) ||
    (b.requests.length > 0 && digestOf(a.requests) !== digestOf(b.requests)) ||
    more(({ permissions }) => permissions.listen.map(String)) ||
    OPENNESS.indexOf(mine.sampling) > OPENNESS.indexOf(theirs.sampling) ||
    (mine.unixSockets && !theirs.unixSockets)
  );
}

/** Whether work under `before` has to stop. Rules on tools do not count here: each call is judged by the newest approval. */
export function givesLess(now: Proposal, before: Proposal): boolean {
  const installHosts = now.permissions.installNetwork.map(formatHostRule);
  const losesHost = before.permissions.installNetwork.some((rule) => !installHosts.includes(formatHostRule(rule)));
  return losesHost || exceeds(before, now);
}

/** Each variable that it is given: `NAME`, or for a stand-in `NAME at host` for each host. */
function variablesOf({ entry, permissions: { secrets } }: Proposal): string[] {
  const env = entry.transport === "stdio" ? entry.env : {};
  return [...variablesIn(entry), ...credentialNames(entry)].flatMap((name) => {
    const standIns = Object.entries(secrets).filter(([key]) => [key, ...namesIn(env[key] ?? "")].includes(name));
    if (standIns.length === 0) return name;
    return standIns.flatMap(([, hosts]) => hosts.map((host) => `${name} at ${formatHostRule(host)}`));
  });
}

function grantedPaths({ permissions }: Proposal): string[] {
  return [...permissions.read, ...permissions.write];
}

/** Whether `a` sees a file that is masked for `b`. Only a grant of the file itself unmasks it; a grant of its folder does not. */
function masksLess(a: Proposal, b: Proposal): boolean {
  const [mine = [], theirs = []] = [a, b].map(({ entry }) => entry.permissions.hide);
  const mayBeMasked = (path: string): boolean =>
    theirs.length > 0 || upwards(path).some((each) => maybeSecret(each) || runsUnasked(basename(each)));
  // Also as written, since a secret may be a symlink to a file of any name.
  const named = ({ entry, permissions }: Proposal, key: "read" | "write"): string[] => [
    ...permissions[key],
    ...(entry.permissions[key] ?? []).map((path) => resolve("/", path)),
  ];
  const opens = (wanted: readonly string[], given: readonly string[]): boolean =>
    wanted.some((path) => !given.includes(path) && mayBeMasked(path));
  return (
    theirs.some((pattern) => !mine.includes(pattern)) ||
    opens(named(a, "read"), [...named(b, "read"), ...named(b, "write")]) ||
    opens(named(a, "write"), named(b, "write"))
  );
}
