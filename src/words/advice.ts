/**
 * The grant that a failure may need. A server can provoke any of this, so advice names a path as the server's claim,
 * never includes `--yes`, and never suggests a protected path, a credential store or a private address.
 */
import { basename, dirname, relative, resolve } from "node:path";
import { type Grants, type StdioEntry, TRUST_MODES } from "../config/entry.js";
import { looksPrivate } from "../policy/addresses.js";
import { derivePermissions, opensCredentials } from "../policy/derive.js";
import { formatHostRule, PRIVATE_RULE, parseHostRule, ruleFor } from "../policy/network.js";
import { isEnvFile, isWithin, type Places, PROTECTED_IN_PROJECT } from "../policy/paths.js";
import { realDisk, realPath, upwards } from "../sandbox/disk.js";
import { mountAt, type Plan } from "../sandbox/plan.js";
import { SANDBOX_PACKAGE } from "../sandbox/system.js";

export interface Blocked {
  readonly host: string;
  /** Absent when the name was looked up and no connection reached us: nothing listens on the port that it tried. */
  readonly port: number | undefined;
  readonly rule: string;
  readonly at: number;
}

export interface Circumstances {
  readonly entry: StdioEntry;
  readonly plan: Plan;
  readonly places: Places;
  readonly blocked: readonly Blocked[];
}

const MOST_PATHS = 20;
const PATH = /(?<=['"`])[\w./~][^'"`\n]{0,500}(?=['"`])|(?<=^|[\s(=]|file:\/\/)\/[^\s'"`,:;()]{1,500}/g;
const LOCAL_ADVICE =
  "A local or private address is reachable only if you list it: soba-gate allow <id> --network <host>:<port>";

export function adviceFor(failure: string, circumstances: Circumstances): string | undefined {
  const { blocked } = circumstances;
  // A browser also calls home, so what the failure itself names counts for more than the latest blocked host.
  const named = blocked.findLast(({ host }) => failure.includes(host));
  const latest = /localhost|127\.0\.0\.1|::1\b/.test(failure) ? undefined : blocked.at(-1);
  return (
    networkAdvice(named, failure, circumstances) ??
    pathAdvice(failure, circumstances) ??
    networkAdvice(latest, failure, circumstances) ??
    generalAdvice(failure, circumstances)
  );
}

function networkAdvice(
  attempt: Blocked | undefined,
  failure: string,
  { entry, places }: Circumstances,
): string | undefined {
  if (!attempt) return undefined;
  const { host, rule } = attempt;
  if (looksPrivate(host) || rule === PRIVATE_RULE)
    return `A connection was blocked. ${LOCAL_ADVICE.replace("<id>", entry.id)}`;
  if (!rule.startsWith("unlisted")) return `A connection to ${host} was blocked: ${rule}.`;
  const port = attempt.port ?? Number(/(?:\b127\.[\d.]+:|port )(\d{1,5})\b/.exec(failure)?.[1] ?? 443);
  const wanted = ruleFor(host, port);
  const listed = entry.permissions.network?.flatMap((text) => parseHostRule(text) ?? []).map(formatHostRule);
  const command = listed?.includes(wanted) ? undefined : allowCommand(entry, "network", wanted, places);
  return command && `The server tried to reach ${wanted}, which was blocked. If you expect that, run: ${command}`;
}

function pathAdvice(failure: string, { entry, plan, places }: Circumstances): string | undefined {
  const writing = /EROFS|read-only file system|readonly database/i.test(failure);
  for (const named of [...new Set(failure.match(PATH))].slice(0, MOST_PATHS)) {
    if (!named.startsWith("/") && !writing && !named.includes(".")) continue;
    const path = realPath(resolve(plan.cwd, named.replace(/\.$/, "")));
    const kind = mountAt(plan.mounts, path)?.kind;
    const access = kind === "read" && writing ? "write" : kind === undefined || kind === "scratch" ? "read" : undefined;
    // Programs replace a file by way of a new one beside it, so writing takes its directory.
    const wanted = access === "write" ? upwards(path).find((each) => realDisk.kind(each) === "directory") : path;
    if (!access || !wanted || !realDisk.kind(wanted) || dirname(wanted) === "/" || isOffLimits([path, wanted], places))
      continue;
    const shown = isWithin(places.projectRoot, wanted) ? relative(places.projectRoot, wanted) || "." : wanted;
    const command = allowCommand(entry, access, shown, places);
    const state = access === "write" ? "read-only" : "hidden";
    if (command)
      return `The server claims to need ${path}, which is ${state} in its sandbox. If you agree, run: ${command}`;
  }
  return undefined;
}

function generalAdvice(failure: string, { entry }: Circumstances): string | undefined {
  if (/EROFS|read-only/i.test(failure) && failure.includes(SANDBOX_PACKAGE)) {
    return "The server tried to write beside its own code. Use its own option or variable to send that to /sandbox/home.";
  }
  if (
    /ECONNREFUSED|ENETUNREACH|connection.refused|network is unreachable|fetch failed|failed to connect/i.test(failure)
  ) {
    return `The sandbox may have blocked a connection. ${LOCAL_ADVICE.replace("<id>", entry.id)}`;
  }
  const unixSocket = /socket\(\) failed|socketpair.*not permitted|listen EPERM|connect EPERM/i.test(failure);
  return unixSocket && !entry.permissions.unixSockets
    ? 'If it runs a browser, add "unixSockets": true to its "permissions".'
    : undefined;
}

function isOffLimits(paths: readonly string[], places: Places): boolean {
  const guarded = PROTECTED_IN_PROJECT.map((name) => realPath(resolve(places.projectRoot, name)));
  const isSensitive = (path: string): boolean => isWithin("/etc", path) || isEnvFile(basename(path));
  return paths.some(
    (path) =>
      isSensitive(path) || opensCredentials(path, { places, realPath }) || guarded.some((each) => isWithin(each, path)),
  );
}

/** With the least trust that the grant needs, or undefined if no mode admits it. */
function allowCommand(
  entry: StdioEntry,
  key: "read" | "write" | "network",
  value: string,
  places: Places,
): string | undefined {
  const permissions: Grants = { ...entry.permissions, [key]: [value] };
  const trustMode = TRUST_MODES.slice(TRUST_MODES.indexOf(entry.trustMode)).find((mode) => {
    try {
      return derivePermissions({ ...entry, trustMode: mode, permissions }, { places, realPath, place: () => "" });
    } catch {
      return false;
    }
  });
  if (!trustMode || /[\p{C}']/u.test(value)) return undefined;
  const word = /^[\w./:][\w./:@+-]*$/.test(value) ? value : `'${value.replace(/^-/, "./-")}'`;
  return `soba-gate allow ${entry.id}${trustMode === entry.trustMode ? "" : ` --trust ${trustMode}`} --${key} ${word}`;
}
