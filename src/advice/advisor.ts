/** From a failure to the one command that grants all that was lacking: what was refused, claimed, and named by the entry. */

import { realDisk } from "../base/disk.js";
import type { Hint } from "../base/hint.js";
import type { Blocked } from "../gate/network/server-network.js";
import type { AdvisedCall, AdvisedSandbox, Advisor } from "../gate/ports.js";
import type { Project } from "../gate/project.js";
import type { GrantItem } from "../policy/permissions.js";
import { SANDBOX_PACKAGE } from "../sandbox/system.js";
import { claimedPaths, type Scene, SIGNS } from "./claims.js";
import { hostNeeds } from "./needs/hosts.js";
import { browserNeeds, impliedNeeds } from "./needs/implied.js";
import { asRefused } from "./needs/refusals.js";
import { settingsOf } from "./needs/settings.js";
import { type Need, suggest } from "./needs/suggestion.js";
import { adviceText, BESIDE_ITS_CODE, blockedBy, LONE_FILE, UNNAMED_WRITE } from "./words/advice.js";

const OPENS_AS_FAILURE = /^[^\n]{0,80}(\n[^\n]{0,40})?(error|fail|exception|cannot|could not|unable to)/i;
const LONGEST_FAILURE = 3_000;
const MOST_ARGUMENTS = 20;

export class FailureAdvisor implements Advisor {
  readonly #project: Project;
  readonly #refused: AdvisedSandbox["refused"];
  readonly #scene: Scene;
  /** A server that calls home on every call, and works all the same, is worth one mention. */
  readonly #mentioned = new Set<string>();

  constructor({ proposal, plan, refused }: AdvisedSandbox, project: Project) {
    this.#project = project;
    this.#refused = refused;
    this.#scene = { proposal, plan, places: project.places };
  }

  advise(text: string, blocked: readonly Blocked[], since: number, call?: AdvisedCall): Hint | undefined {
    const fresh = blocked.filter(({ at }) => at >= since);
    if (call?.succeeded && !readsAsFailure(text)) return this.#mention(fresh);
    // A server that was refused as it started may fail at each call without trying again.
    const relevant = SIGNS.network.test(text) && !call?.succeeded ? blocked : fresh;
    const given = textsIn(call?.arguments);
    const claims = this.#claims(text, given);
    const refused = [...relevant.flatMap(needsOf), ...claims];
    const sure = !call?.succeeded || refused.length > 0 || SIGNS.write.test(text);
    const implied = sure ? this.#implied(text, refused) : [];
    const notes = [...relevant.flatMap(noteOf), ...(sure ? this.#writeNotes(text, [...refused, ...implied]) : [])];
    return this.#say([...refused, ...implied], notes, [...refused, ...implied].some(isSocket) ? visits(given) : []);
  }

  #mention(blocked: readonly Blocked[]): Hint | undefined {
    const news = blocked.filter(({ host, port }) => !this.#mentioned.has(`${host}:${port}`));
    if (news.length === 0) return undefined;
    if (this.#mentioned.size > 1_000) this.#mentioned.clear();
    for (const { host, port } of news) this.#mentioned.add(`${host}:${port}`);
    return this.#say(blocked.flatMap(needsOf), blocked.flatMap(noteOf));
  }

  #claims(failure: string, given: readonly string[]): Need[] {
    const { proposal, places } = this.#scene;
    const noBrowser = SIGNS.browser.test(failure) && !proposal.permissions.unixSockets;
    const claims: GrantItem[] = [
      ...claimedPaths(failure, given, this.#scene),
      ...(noBrowser ? browserNeeds(places.home) : []),
      ...(SIGNS.unixSocket.test(failure) ? [{ key: "unixSockets", value: true } as const] : []),
    ];
    return claims.filter(this.#refused).map(asRefused);
  }

  /** The user may have turned these down, so they come up only beside a sign that they matter. */
  #implied(failure: string, refused: readonly Need[]): Need[] {
    const { proposal, places } = this.#scene;
    const writing = SIGNS.write.test(failure);
    // SQLite does not say which file it could not write, and "safe" implies no write.
    const unnamed = writing && !refused.some(({ key }) => key === "write");
    const asIf = unnamed ? { ...proposal, entry: { ...proposal.entry, trustMode: "normal" as const } } : proposal;
    const shown = suggest(refused, proposal, places).needs.length > 0;
    return impliedNeeds(asIf, this.#project).filter((need) => {
      if (need.key === "network") return shown || SIGNS.network.test(failure);
      if (need.key !== "read" && need.key !== "write") return isSocket(need) || (shown && need.key === "listen");
      const { needs, notes } = suggest([{ ...need, key: "read" }], proposal, places);
      const isHidden = needs.length + notes.length > 0;
      return writing || (isHidden && (shown || SIGNS.missing.test(failure)));
    });
  }

  #writeNotes(failure: string, needs: readonly Need[]): string[] {
    const { proposal, places } = this.#scene;
    if (!SIGNS.write.test(failure)) return [];
    const { needs: cures, notes } = suggest(
      needs.filter(({ key }) => key === "write"),
      proposal,
      places,
    );
    if (cures.length + notes.length > 0) return [];
    if (proposal.permissions.write.some((path) => realDisk.kind(path) === "file")) return [LONE_FILE];
    if (!SIGNS.readOnly.test(failure)) return [];
    const link = this.#scene.plan.mounts.find(({ path }) => path === SANDBOX_PACKAGE);
    const code = [SANDBOX_PACKAGE, ...(link?.kind === "link" ? [link.target] : [])];
    return [code.some((path) => failure.includes(path)) ? BESIDE_ITS_CODE : UNNAMED_WRITE];
  }

  /** `next` is what the call would meet once its browser starts. */
  #say(needs: readonly Need[], notes: readonly string[], next: readonly Need[] = []): Hint | undefined {
    const { proposal, places } = this.#scene;
    const suggestion = suggest([...needs, ...(proposal.permissions.unixSockets ? [] : next)], proposal, places);
    return adviceText(proposal.entry.id, { ...suggestion, notes: [...new Set([...suggestion.notes, ...notes])] });
  }
}

/** Many servers report a failure as an ordinary result. It is short and says so early, or quotes what only a sandbox says. */
function readsAsFailure(text: string): boolean {
  return (text.length <= LONGEST_FAILURE && OPENS_AS_FAILURE.test(text)) || /Error: (listen|connect) EPERM/.test(text);
}

function needsOf({ cure }: Blocked): Need[] {
  return cure === undefined ? [] : [asRefused({ key: "network", value: cure })];
}

function noteOf({ host, rule, cure }: Blocked): string[] {
  return cure === undefined ? [blockedBy(host, rule)] : [];
}

function isSocket({ key }: Need): boolean {
  return key === "unixSockets";
}

function visits(given: readonly string[]): Need[] {
  const urls = given.filter((text) => /^https?:\/\/\S+$/.test(text));
  return hostNeeds(settingsOf(urls, {})).map((need) => ({ ...need, why: "the call names it", provoked: "call" }));
}

function textsIn(value: unknown, depth = 4): string[] {
  if (typeof value === "string") return value.length <= 500 ? [value] : [];
  const inner = typeof value === "object" && value && depth > 0 ? Object.values(value).slice(0, MOST_ARGUMENTS) : [];
  return inner.flatMap((each) => textsIn(each, depth - 1)).slice(0, MOST_ARGUMENTS);
}
