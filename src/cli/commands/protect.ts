import { sep } from "node:path";
import { Destinations } from "../../adopt/destinations.js";
import type { Found } from "../../adopt/discover.js";
import { Originals } from "../../adopt/originals.js";
import { type Item, type Left, type Move, type Plan, plan } from "../../adopt/plan.js";
import { protect } from "../../adopt/protect.js";
import { planReport, planSummary, protectedReport, short, trackedWarning } from "../../adopt/report.js";
import { isTracked } from "../../adopt/tracked.js";
import { HOSTS, hostsNamed } from "../../config/hosts.js";
import { exitCodeOf, GateError } from "../../errors.js";
import { realPath } from "../../sandbox/disk.js";
import { counted } from "../../words/layout.js";
import { hostNamed } from "../../words/refusals.js";
import { terminalBrowser } from "../browser.js";
import { agreed } from "../prompt.js";
import type { Session } from "../session.js";

interface Flags {
  readonly host?: string[];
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
    const planned = await plan({ core, hosts: named.length > 0 ? named : HOSTS, destinations, program });
    const files = [...new Set(planned.moves.map(({ file }) => file))];
    const tracked = (await Promise.all(files.map(async (file) => ((await isTracked(file)) ? file : [])))).flat();
    const { places } = core.project;
    const warnings = tracked.map((file) => trackedWarning(file, planned.moves, places));
    const shown = [planReport(planned, places), ...warnings, planSummary(planned)].filter(Boolean).join("\n\n");
    if (flags.dryRun || planned.moves.length === 0) {
      const data = { planned: planned.moves.map(moveData), ...planData(planned), tracked, written: false };
      return session.print(`${core.outlet.data(shown)}\nNothing was changed.`, data);
    }
    session.note(core.outlet.data(shown));
    refuseIfPassing(program);
    return await carryOut(session, planned, await consented(session, planned.moves, tracked, flags), tracked, flags);
  } finally {
    await destinations.close();
  }
}

async function consented(session: Session, moves: readonly Move[], tracked: string[], { yes }: Flags): Promise<Move[]> {
  if (yes) return [...moves];
  if (!session.interactive)
    throw new GateError(
      "not_approved",
      "Nothing was changed: there is nobody to ask.",
      "Run this in a terminal, or add --yes.",
    );
  if (!(await agreed("Approve these servers as shown, and protect them?")))
    throw new GateError(
      "denied",
      "Nothing was changed.",
      "For one host at a time, run soba-gate protect --host <name>",
    );
  const spared: string[] = [];
  for (const file of tracked)
    if (!(await agreed(`Change ${short(file, session.core().project.places)}, which git tracks?`))) spared.push(file);
  return moves.filter(({ file }) => !spared.includes(file));
}

async function carryOut(
  session: Session,
  planned: Plan,
  moves: Move[],
  tracked: string[],
  { yes }: Flags,
): Promise<number | undefined> {
  const core = session.core();
  session.note("Installing and starting each server in its sandbox…");
  const outcome = await protect(moves, {
    originals: new Originals(core),
    answeredBy: yes ? "flag" : undefined,
    logsIn: async ({ id }) => session.interactive && !yes && agreed(`${id} needs a login. Log in now?`),
    listed: ({ id }, tools) => session.note(`  ${id} lists ${counted(tools, "tool")}`),
  });
  const { moved, failed, lingering } = outcome;
  const error = moved.length + planned.already.length === 0 ? failed[0]?.failure : undefined;
  session.print(core.outlet.data(protectedReport(outcome, core.project.places)), {
    protected: moved.map(moveData),
    ...planData({ ...planned, left: [...planned.left, ...failed] }),
    ...{ tracked, lingering, written: moved.length > 0, error },
  });
  return error && exitCodeOf(error.code);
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

function moveData(move: Move): object {
  return { ...itemData(move), id: move.target.id, config: move.target.destination.core.project.configFile };
}

function itemData(item: Item): object {
  return { ...foundData(item), tokens: [...item.tokens.keys()] };
}

function foundData({ host, file, server }: Found): object {
  return { host: host.id, file, name: server.name };
}
