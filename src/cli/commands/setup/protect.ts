import { exitCodeOf, GateError } from "../../../base/errors.js";
import { hostNamed } from "../../../gate/host.js";
import { counted } from "../../../redact/layout.js";
import { hasSandbox } from "../../../sandbox/machine.js";
import { Destinations } from "../../../setup/destinations.js";
import { isPassing, thisProgram } from "../../../setup/entries/gate-line.js";
import { Originals } from "../../../setup/entries/originals.js";
import { Gateways } from "../../../setup/gateways.js";
import type { Found } from "../../../setup/hosts/found.js";
import { HOSTS, hostsNamed } from "../../../setup/hosts/table.js";
import { byServer, type Item, type Move, type ProtectPlan, without } from "../../../setup/plan.js";
import { plan } from "../../../setup/planner.js";
import { type Protected, type Protecting, protect } from "../../../setup/protect.js";
import { planDetails } from "../../../setup/screens/details.js";
import { hostsOf, nameOf, outcomeReport, planScreen } from "../../../setup/screens/plan.js";
import { terminalBrowser } from "../../browser.js";
import { Progress } from "../../progress.js";
import { agreed, picked, ticked } from "../../prompt.js";
import type { Session } from "../../session.js";
import { offerCleaning, reviewTools } from "./offers.js";

interface Flags {
  readonly host?: string[];
  readonly unsandboxed?: string[];
  readonly dryRun?: boolean;
  readonly details?: boolean;
  readonly yes?: boolean;
}

export async function protectHosts(session: Session, flags: Flags): Promise<number | undefined> {
  if (session.flags.user)
    throw new GateError(
      "usage",
      "protect takes no --user.",
      "It always handles your user-level servers together with the project's.",
    );
  const gateway = session.gateway({ user: false });
  const originals = new Originals(gateway);
  const options = { host: hostNamed("soba-gate CLI"), browser: terminalBrowser };
  const gateways = new Gateways(gateway.project.places.projectRoot, options);
  const run = (alone: Originals["alone"]): Promise<number | undefined> =>
    planAndProtect(session, flags, gateways, alone);
  try {
    // With no question to wait for, another run cannot come between the plan and the work.
    if (flags.yes && !flags.dryRun) return await originals.alone(() => run((work) => work()));
    return await run((work) => originals.alone(work));
  } finally {
    await gateways.close();
  }
}

async function planAndProtect(
  session: Session,
  flags: Flags,
  gateways: Gateways,
  alone: Originals["alone"],
): Promise<number | undefined> {
  const gateway = session.gateway();
  const { project } = gateway;
  const named = hostsNamed(flags.host ?? []);
  const hosts = named.length > 0 ? named : HOSTS;
  const program = thisProgram();
  const kept = new Originals(gateway);
  const destinations = new Destinations(gateway, gateways, named);
  const whole = await plan({
    gateway,
    project,
    program,
    hosts,
    named,
    gateways,
    destinations,
    kept,
    originals: kept.list(),
    unsandboxed: flags.unsandboxed ?? [],
  });
  const planned = flags.yes ? without(whole, ({ isDoubtful }) => isDoubtful, cameWithClone) : whole;
  const details = (): string => gateway.sanitizer.data(`${planDetails(planned, project.places)}\n`);
  const screen = gateway.sanitizer.data([
    ...(flags.details ? [[details()]] : []),
    ...planScreen(planned, project.places),
  ]);
  const tracked = [...new Set(planned.moves.filter(({ isTracked }) => isTracked).map(({ file }) => file))];

  if (flags.dryRun || planned.moves.length === 0) {
    if (!session.flags.json) session.show(screen, process.stdout);
    const lingering = flags.dryRun ? [] : await offerCleaning(session, planned, [], gateways, flags.yes);
    const data = { planned: planned.moves.map(moveData), ...planData(planned), tracked, lingering, written: false };
    const more =
      flags.dryRun && !flags.details && planned.moves.length > 0 ? " For each server in full, add --details" : "";
    return session.print(lingering.some(({ cleaned }) => cleaned) ? "" : `Nothing was changed.${more}`, data);
  }
  if (isPassing(program))
    throw new GateError(
      "usage",
      "This copy of soba-gate is in npx's cache.",
      "Install it with npm install --global, and run that one.",
    );
  session.show(screen, process.stderr);
  const wanted = flags.yes ? planned : await ask(session, planned, details);
  const outcome = await alone(() =>
    carryOut(session, wanted, { originals: kept, keychainFault: destinations.keychainFault }, flags.yes),
  );

  const { moved, failed } = outcome;
  for (const move of moved) {
    const { id = "" } = move.target ?? {};
    gateway.record(id, { type: "protect", host: move.host.id, path: move.file });
  }
  const error = moved.length + planned.already.length === 0 ? failed[0]?.failure : undefined;
  if (!session.flags.json)
    session.print(`\n${gateway.sanitizer.data(outcomeReport(outcome, project.places))}`, undefined);
  reviewTools(session, moved);
  const lingering = await offerCleaning(session, wanted, moved, gateways, flags.yes);
  session.print("", {
    protected: moved.map(moveData),
    ...planData({ ...wanted, left: [...wanted.left, ...failed] }),
    tracked,
    lingering,
    written: moved.length > 0,
    error,
  });
  return error && exitCodeOf(error.code);
}

function cameWithClone({ host }: Move): GateError {
  const cause = `It came with a git clone, and ${host.name} does not record whether you have agreed to run it.`;
  return new GateError("not_approved", cause, `If you have, run soba-gate protect --host ${host.id}`);
}

/** Returns the plan with only what the user wants. */
async function ask(session: Session, planned: ProtectPlan, details: () => string): Promise<ProtectPlan> {
  const hint = "Run this in a terminal, or add --yes.";
  if (!session.interactive) throw new GateError("not_approved", "Nothing was changed: there is nobody to ask.", hint);
  const servers = byServer(planned.moves);
  const isSure = (group: readonly Move[]): boolean => !group.some(({ isDoubtful }) => isDoubtful);
  const sure = servers.filter(isSure);
  const answer = await picked(
    hasSandbox() ? "Approve these as shown, and protect them?" : "Put these behind soba-gate?",
    {
      no: "No",
      ...(sure.length > 0 && {
        yes: `Yes, ${sure.length < servers.length ? "the other" : "all"} ${counted(sure.length, "server")}`,
      }),
      choose: "Let me choose",
      details: "Show the details",
    },
  );
  if (answer === "details") {
    session.note(details());
    return ask(session, planned, details);
  }
  const items = servers.map((group) => ({ value: group, label: `${nameOf(group)} (${hostsOf(group)})` }));
  const chosen = (
    answer === "choose" ? await ticked("Which of them?", items, sure) : answer === "yes" ? sure : []
  ).flat();
  if (chosen.length === 0)
    throw new GateError("denied", "Nothing was changed.", "To look again, run soba-gate protect");
  const unticked = new GateError("denied", "You did not choose it.", "Run soba-gate protect");
  return without(
    planned,
    (move) => !chosen.includes(move),
    () => unticked,
  );
}

function carryOut(
  session: Session,
  { moves, left }: ProtectPlan,
  stores: Pick<Protecting, "originals" | "keychainFault">,
  yes = false,
): Promise<Protected> {
  const progress = new Progress(new Set(moves.flatMap(({ target }) => target ?? [])).size);
  return protect(moves, left, {
    ...stores,
    sanitizer: session.gateway().sanitizer,
    answeredBy: yes ? "flag" : undefined,
    logsIn: async ({ id }) => session.interactive && !yes && agreed(`${id} needs a login. Log in now?`),
    starting: ({ id }) => progress.begin(id),
    listed: ({ id }, tools) =>
      progress.end(id, tools === undefined ? "did not start" : `lists ${counted(tools, "tool")}`),
  });
}

function planData({ left, already, unreadable }: ProtectPlan): object {
  return {
    leftAlone: [
      ...left.map((each) => ({ ...itemData(each), reason: each.failure })),
      ...unreadable.map(({ host, file, failure }) => ({ host: host.id, file, reason: failure })),
    ],
    already: already.map(foundData),
  };
}

function moveData(move: Move): object {
  const gateway = move.target?.destination.gateway ?? move.mends?.gateway;
  const inClearText = move.left.size > 0 ? [...move.left.keys()] : undefined;
  return {
    ...itemData(move),
    inClearText,
    id: move.target?.id ?? move.mends?.line.ids[0],
    config: gateway?.project.configFile,
  };
}

function itemData(item: Item): object {
  return { ...foundData(item), tokens: [...item.tokens.keys()] };
}

function foundData({ host, file, server }: Found): object {
  return { host: host.id, file, name: server.name };
}
