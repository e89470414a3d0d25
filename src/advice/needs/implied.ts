/** The grants that an entry spells out. Only exported variables are looked up: the keychain stays shut until approval. */

import { join, resolve } from "node:path";
import { realDisk } from "../../base/disk.js";
import { atOneGo } from "../../base/steps.js";
import type { Proposal } from "../../gate/approval/proposal.js";
import { subjectOf } from "../../gate/files/subject.js";
import type { Project } from "../../gate/project.js";
import { packageRun } from "../../install/programs/browser.js";
import { scriptOf } from "../../policy/command-line.js";
import { credentialsOf } from "../../policy/config/credentials.js";
import { expandEntry, expandHome } from "../../policy/config/placeholders.js";
import type { Places } from "../../policy/paths.js";
import type { GrantItem } from "../../policy/permissions.js";
import { repositoryOf } from "../../sandbox/inside/repository.js";
import { Histories } from "../../sandbox/project/history.js";
import { FileRules } from "../../sandbox/project/rules.js";
import { BROWSER_PLACES, KNOWN } from "../known.js";
import { hostNeeds } from "./hosts.js";
import { pathNeeds } from "./paths.js";
import { settingsOf } from "./settings.js";
import { type Need, type Suggestion, suggest } from "./suggestion.js";

/** Stands for a variable that is not exported. It is valid in a host and a path, so that the rest can still be read. */
const UNKNOWN = "unknown0variable0";
const LONGEST_VALUE = 4_096;
const MOST_SETTINGS = 256;

/** What the entry lacks, within its own trust mode. */
export function impliedGrants(proposal: Proposal, project: Project): Suggestion {
  const command = project.spelling({ line: `allow ${proposal.entry.id} --suggested` });
  return suggest(
    impliedNeeds(proposal, project),
    proposal,
    project.places,
    `Its entry mentions access that a "safe" server cannot have. To review it, run ${command}`,
  );
}

export function impliedNeeds(proposal: Proposal, { places, exported }: Project): Need[] {
  const { entry: written, program, image } = proposal;
  if (written.transport !== "stdio") return [];
  const lookUp = (name: string): string => exported[name] ?? UNKNOWN;
  const entry = expandEntry(written, lookUp, places.home);
  // What is run gets its own mounts, and where it comes from is the install's business.
  const own = (program?.request ?? program ?? entry).args.length - (image?.container?.skipped ?? 0);
  const script = scriptOf(entry.command, entry.args);
  const args = entry.args.slice(Math.max(entry.args.length - own, 0)).map((word) => (word === script ? "" : word));
  const settings = settingsOf(args, entry.env)
    .filter(({ value }) => value.length <= LONGEST_VALUE)
    .slice(0, MOST_SETTINGS);
  const cwd = resolve(places.projectRoot, entry.cwd);

  // What follows `--tls-key` looks like a credential, and is the name of its file.
  const isFile = (text: string): boolean => text.includes("/") && realDisk.kind(resolve(cwd, text)) === "file";
  const secrets = [UNKNOWN, ...credentialsOf(written, entry, lookUp).filter((text) => !isFile(text))].map((secret) =>
    secret.toLowerCase(),
  );
  const isSecret = (text: string): boolean => secrets.some((secret) => text.toLowerCase().includes(secret));
  const named = [...(image ? [] : pathNeeds(settings, { proposal, places, cwd })), ...hostNeeds(settings)];
  return [...named.filter(({ value }) => !isSecret(String(value))), ...knownNeeds(proposal, places)];
}

export function browserNeeds(home: string): GrantItem[] {
  return [{ key: "unixSockets", value: true }, ...existing("read", BROWSER_PLACES, home)];
}

function existing(key: "read" | "write", paths: readonly string[], home: string): GrantItem[] {
  return paths.map((path) => ({ key, value: expandHome(path, home) })).filter(({ value }) => realDisk.kind(value));
}

/** Nothing if the server can read the project's history already. */
function historyNeeds(proposal: Proposal, places: Places): GrantItem[] {
  const { top, store = "" } = repositoryOf(places) ?? {};
  const subject = subjectOf(proposal, places);
  const isHidden =
    top &&
    (top !== places.projectRoot ||
      atOneGo(new Histories(new FileRules(subject), subject.patterns).holdsSecret(store, top)));
  return isHidden ? [{ key: "read", value: join(top, ".git") }] : [];
}

function knownNeeds(proposal: Proposal, places: Places): Need[] {
  const { program } = proposal;
  const { home } = places;
  if (!program) return [];
  const of = (packages: readonly string[], wanted: () => GrantItem[]): Need[] => {
    const name = packageRun(program, packages);
    return name ? wanted().map((each) => ({ ...each, why: `${name} is known to need it` })) : [];
  };
  return KNOWN.flatMap(({ packages, network = [], installNetwork = [], write = [], browser, usesGit }) =>
    of(packages, () => [
      ...(usesGit ? historyNeeds(proposal, places) : []),
      ...network.map((value): GrantItem => ({ key: "network", value })),
      ...(program.request ? installNetwork : []).map((value): GrantItem => ({ key: "installNetwork", value })),
      ...existing("write", write, home),
      ...(browser ? browserNeeds(home) : []),
    ]),
  );
}
