import { sep } from "node:path";
import { Destinations } from "../../../adopt/destinations.js";
import { Originals } from "../../../adopt/entries/originals.js";
import { trackedAmong } from "../../../adopt/entries/tracked.js";
import type { Found } from "../../../adopt/hosts/discover.js";
import { type Item, type Left, type Move, type Plan, plan, type Rewrite } from "../../../adopt/plan.js";
import { protect } from "../../../adopt/protect.js";
import { planReport, planSummary, protectedReport, short, trackedWarning } from "../../../adopt/report.js";
import { HOSTS, hostsNamed } from "../../../config/hosts.js";
import { loadConfig } from "../../../config/load.js";
import { exitCodeOf, GateError } from "../../../errors.js";
import { editConfig } from "../../../manage/editing.js";
import { realPath } from "../../../sandbox/disk.js";
import { counted } from "../../../words/layout.js";
import { hostNamed } from "../../../words/refusals.js";
import { terminalBrowser } from "../../browser.js";
import { agreed } from "../../prompt.js";
import type { Session } from "../../session.js";

interface Flags {
  readonly host?: string[];
  readonly unsandboxed?: string[];
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

export async function protectHosts(session: Session, flags: Flags): Promise<number | undefined> {
  if (session.flags.user)
    throw new GateError(
      "usage",
      "protect takes no --user.",
      "It puts each host's user-level servers in your own file by itself.",
    );
  const core = session.core({ user: false });
  const named = hostsNamed(flags.host ?? []);
  const destinations = new Destinations(core, { host: hostNamed("soba-gate CLI"), browser: terminalBrowser }, named);
  try {
    const program = [process.execPath, realPath(process.argv[1] as string)];
    const originals = new Originals(core).list();
    const hosts = named.length > 0 ? named : HOSTS;
    const planned = await plan({ core, hosts, destinations, program, originals, unsandboxed: flags.unsandboxed ?? [] });
    const tracked = await trackedAmong([...planned.moves, ...planned.stale].flatMap(filesChangedBy));
    const { places } = core.project;
    const warnings = tracked.map((file) => trackedWarning(file, planned.moves, places));
    const parts = [planReport(planned, places), ...warnings, planSummary(planned)];
    const shown = core.outlet.data(parts.filter(Boolean).join("\n\n"));
    if (flags.dryRun || planned.moves.length + planned.stale.length === 0) {
      const data = { planned: [...planned.moves, ...planned.stale].map(rewriteData), ...planData(planned) };
      return session.print(`${shown}\nNothing was changed.`, { ...data, tracked, written: false });
    }
    refuseIfPassing(program);
    session.note(shown);
    const spared = flags.yes ? [] : await ask(session, tracked);
    const isWanted = (rewrite: Rewrite): boolean => !filesChangedBy(rewrite).some((file) => spared.includes(file));
    const wanted = { ...planned, moves: planned.moves.filter(isWanted), stale: planned.stale.filter(isWanted) };
    return await carryOut(session, wanted, tracked, flags);
  } finally {
    await destinations.close();
  }
}

function filesChangedBy({ file, configFile, target }: Rewrite & Partial<Move>): string[] {
  return target?.entry ? [file, configFile] : [file];
}

/** Returns the tracked files that are to stay as they are. */
async function ask(session: Session, tracked: readonly string[]): Promise<string[]> {
  const hint = "Run this in a terminal, or add --yes.";
  if (!session.interactive) throw new GateError("not_approved", "Nothing was changed: there is nobody to ask.", hint);
  if (!(await agreed("Approve these servers as shown, and protect them?")))
    throw new GateError(
      "denied",
      "Nothing was changed.",
      "For one host at a time, run soba-gate protect --host <name>",
    );
  const spared: string[] = [];
  for (const file of tracked)
    if (!(await agreed(`Change ${short(file, session.core().project.places)}, which git tracks?`))) spared.push(file);
  return spared;
}

async function carryOut(
  session: Session,
  planned: Plan,
  tracked: string[],
  { yes }: Flags,
): Promise<number | undefined> {
  const core = session.core();
  if (planned.moves.length > 0) session.note("Installing and starting each server…");
  const outcome = await protect(planned, {
    originals: new Originals(core),
    outlet: core.outlet,
    answeredBy: yes ? "flag" : undefined,
    logsIn: async ({ id }) => session.interactive && !yes && agreed(`${id} needs a login. Log in now?`),
    listed: ({ id }, tools) => session.note(`  ${id} lists ${counted(tools, "tool")}`),
  });
  const { moved, failed, lingering } = outcome;
  await offerFlows(
    session,
    planned.moves.filter((move) => moved.includes(move)),
    yes,
  );
  const error = moved.length + planned.already.length === 0 ? failed[0]?.failure : undefined;
  session.print(`\n${core.outlet.data(protectedReport(outcome, core.project.places))}`, {
    protected: moved.map(rewriteData),
    ...planData({ ...planned, left: [...planned.left, ...failed] }),
    ...{ tracked, lingering, written: moved.length > 0, error },
  });
  return error && exitCodeOf(error.code);
}

/** Its own question, which `--yes` does not answer: it adds prompts, and a host that cannot ask would get refusals. */
async function offerFlows(session: Session, moved: readonly Move[], yes: boolean | undefined): Promise<void> {
  const projects = [...new Set(moved.map(({ target }) => target.destination.core.project))];
  const without = projects.filter(({ configFile }) => !loadConfig(configFile).flows);
  if (without.length === 0) return;
  const what = "a call that reaches outsiders, once a host has had both your data and an outsider's text";
  if (!session.interactive || yes)
    return session.note(
      `To be asked before ${what}, put "flows": "ask" at the top of ${without.map(({ configFile }) => configFile).join(" and ")}.`,
    );
  if (!(await agreed(`Also ask before ${what}?`))) return;
  for (const project of without) {
    await editConfig(project, async (draft) => {
      draft.set(["flows"], "ask");
      draft.save();
    });
  }
}

/** Hosts will start this very copy, long after npx has cleared it away. */
function refuseIfPassing(program: readonly string[]): void {
  if (!program.some((path) => path.split(sep).includes("_npx"))) return;
  throw new GateError(
    "usage",
    "This copy of soba-gate is in npx's cache.",
    "Install it with npm install --global, and run that one.",
  );
}

function planData({ left, already, unreadable }: Plan): object {
  return {
    leftAlone: [
      ...left.map((each: Left) => ({ ...itemData(each), reason: each.failure })),
      ...unreadable.map(({ host, file, failure }) => ({ host: host.id, file, reason: failure })),
    ],
    already: already.map(foundData),
  };
}

function rewriteData(rewrite: Rewrite): object {
  return { ...itemData(rewrite), id: rewrite.id, config: rewrite.configFile };
}

function itemData(item: Item): object {
  return { ...foundData(item), tokens: [...item.tokens.keys()] };
}

function foundData({ host, file, server }: Found): object {
  return { host: host.id, file, name: server.name };
}
