/** What `protect` says before and after: a row for each server, and a few lines on them all. */
import { relative } from "node:path";
import { standInHosts } from "../../advice/words/stand-ins.js";
import { realDisk } from "../../base/disk.js";
import type { Proposal } from "../../gate/approval/proposal.js";
import { formatHostRule } from "../../policy/network.js";
import { credentialPaths, type Places } from "../../policy/paths.js";
import { counted, keyText } from "../../redact/layout.js";
import { printableLine } from "../../redact/printable.js";
import { hasSandbox } from "../../sandbox/machine.js";
import type { Target } from "../destination.js";
import { TO_MOVE_TOKENS } from "../entries/left-tokens.js";
import type { Found } from "../hosts/found.js";
import { byServer, type Item, type Left, type Move, type ProtectPlan, tokenNames } from "../plan.js";
import type { Protected } from "../protect.js";
import { columns, type Line, short, type TableRow } from "./columns.js";
import { leftBlock } from "./details.js";

const NAMED_STORES = 3;

export function nameOf([first]: readonly Move[]): string {
  return first?.target?.id ?? keyText(first?.server.name ?? "");
}

export function hostsOf(entries: readonly Found[]): string {
  return [...new Set(entries.map(({ host }) => host.name))].join(", ");
}

export function planScreen(plan: ProtectPlan, places: Places): Line[] {
  const { moves, left, unreadable, keychainFault } = plan;
  const rows = [...byServer(moves).map((group) => moveRow(group, places)), ...left.map(leftRow)];
  const lines = [
    ...unreadable.map(({ failure }) => `Left alone: ${failure.message} ${failure.hint}`),
    ...legend(plan, places),
    ...(keychainFault
      ? [`Each token stays in its agent's config file, in clear text. ${keychainFault.message} ${TO_MOVE_TOKENS}`]
      : []),
    ...trackedWarnings(moves, places),
    summary(plan),
  ];
  return [
    ...(rows.length > 0 ? [...columns(["Server", "Agent", "Today", "After", "Tokens"], rows), [""]] : []),
    ...lines.map((line) => [printableLine(line)]),
  ];
}

export function outcomeReport({ moved, failed }: Protected, places: Places): string {
  const servers = byServer(moved);
  const open = servers.filter(([move]) => isOpen(move?.target?.proposal)).length;
  const tokens = tokenCount(moved);
  const exposed = moved.filter(({ left }) => left.size > 0);
  const lines = [
    (servers.length > open || open === 0) && `Protected ${counted(servers.length - open, "server")}.`,
    open > 0 && `Behind soba-gate, but still with all your files and network: ${counted(open, "server")}.`,
    tokens > 0 && `Moved ${counted(tokens, "token")} to the keychain.`,
    ...servers.flatMap(([move]) => (move?.target?.withStandIns ? trialOutcome(move.target) : [])),
    exposed.length > 0 &&
      `Still in clear text, in the agent's config file: the token of ${names(exposed)}. ${TO_MOVE_TOKENS}`,
    failed.length > 0 &&
      `These were not changed: ${names(failed)}. Once the cause is fixed, run soba-gate protect again.`,
    moved.length > 0 && `Restart ${hostsOf(moved)}. To undo this, run soba-gate unprotect`,
  ];
  return [...failed.map((each) => leftBlock(each, places)), lines.filter(Boolean).join("\n")].join("\n\n");
}

function trialOutcome({ id, proposal, withStandIns }: Target): string {
  const tokens = Object.keys(withStandIns?.proposal.permissions.secrets ?? {}).join(", ");
  return proposal === withStandIns?.proposal
    ? `${id} works with a stand-in for ${tokens}, and does not get the real one.`
    : `${id} gets the real ${tokens}: its start did not show that a stand-in works. To try one, see docs/sandbox.md`;
}

function moveRow(group: readonly Move[], places: Places): TableRow {
  const [{ target, mends, notes, server }] = group as [Move];
  const proposal = target?.proposal;
  const after = !proposal ? "mended" : isOpen(proposal) ? "logged only" : proposal.sandboxed ? "sandbox" : "logged";
  const grants = proposal && !target.isApproved ? grantsOf(proposal, places) : [];
  return {
    cells: [
      nameOf(group),
      hostsOf(group),
      mends
        ? mends.faults[0]?.kind === "exposed"
          ? ["protected", "green"]
          : ["broken", "red"]
        : todayOf(server.fields),
      [after, isOpen(proposal) ? "yellow" : "green"],
      tokenNames(group),
    ],
    notes: [
      ...(mends ? notes.slice(0, 1) : []),
      ...(grants.length > 0 ? [`may ${grants.join("; ")}`] : []),
      ...(target?.withStandIns ? [trialNote(target.withStandIns.proposal)] : []),
      ...(group.some(({ isDoubtful }) => isDoubtful)
        ? ["It came with a git clone. Choose it only if you have agreed to run it."]
        : []),
    ],
  };
}

function trialNote({ permissions: { secrets } }: Proposal): string {
  const hosts = standInHosts(secrets);
  return `may reach ${hosts}, and gets only a stand-in (a made-up value) for ${Object.keys(secrets).join(", ")} if a trial start shows that this works`;
}

function leftRow(left: Left): TableRow {
  const { server, host, failure, isGated } = left;
  return {
    cells: [
      keyText(server.name),
      host.name,
      isGated ? ["broken", "red"] : todayOf(server.fields),
      ["left alone", "yellow"],
      tokenNames([left]),
    ],
    notes: [`${failure.message.split("\n")[0]} ${failure.hint}`],
  };
}

function todayOf({ url, httpUrl, serverUrl }: Item["server"]["fields"]): Line[number] {
  return (url ?? httpUrl ?? serverUrl) ? ["no log", "yellow"] : ["open", "red"];
}

function isOpen(proposal: Proposal | undefined): boolean {
  return proposal?.entry.transport === "stdio" && !proposal.sandboxed;
}

/** What it gets beyond the sandbox's defaults. None of it is ever shortened, since this is what is approved. */
function grantsOf({ permissions, sandboxed }: Proposal, places: Places): string[] {
  if (!sandboxed) return [];
  const { read, write, network, installNetwork, listen, unixSockets, sampling } = permissions;
  const paths = (all: readonly string[]): string[] => all.map((path) => short(path, places) || "the project");
  const lists: [verb: string, objects: readonly string[]][] = [
    ["read", paths(read.filter((path) => path !== places.projectRoot && !write.includes(path)))],
    ["write", paths(write)],
    [
      "reach",
      [...network.granted.map(formatHostRule), ...(network.otherPublicHosts === "allow" ? ["any public host"] : [])],
    ],
    ["install from", installNetwork.map(formatHostRule)],
    ["listen on", listen.map(String)],
    ["use", [...(unixSockets ? ["unix sockets"] : []), ...(sampling === "allow" ? ["your agent's model"] : [])]],
  ];
  return lists.filter(([, objects]) => objects.length > 0).map(([verb, objects]) => `${verb} ${objects.join(", ")}`);
}

function legend({ moves, left }: ProtectPlan, { home }: Places): string[] {
  const proposals = moves.flatMap(({ target }) => target?.proposal ?? []);
  const stores = credentialPaths(home).filter((path) => realDisk.kind(path));
  const named = stores.slice(0, NAMED_STORES).map((path) => `~/${relative(home, path)}`);
  const files = `all your files${named.length > 0 ? ` (${named.join(", ")}…)` : ""}`;
  const isAnyOpen = [...moves.filter(({ mends }) => !mends), ...left].some(({ server }) => server.fields.command);
  return [
    isAnyOpen && `open: the server can use ${files} and the whole network.`,
    proposals.some(({ sandboxed }) => sandboxed) &&
      "sandbox: the server can read the project, except its secret files. You are asked before it connects to a host.",
    proposals.some(({ entry }) => entry.transport !== "stdio") &&
      "logged: the server is remote, so it cannot be sandboxed. Its calls are checked and logged.",
    proposals.some(({ underLandlock }) => underLandlock) &&
      "The sandbox here is Landlock, which hides less than bubblewrap: see the details.",
    proposals.some(isOpen) &&
      `logged only: ${hasSandbox() ? "UNSANDBOXED" : "this system cannot confine it"}, so the server keeps all of your files and network. Its calls are checked and logged.`,
  ].filter((line) => line !== false);
}

function trackedWarnings(moves: readonly Move[], places: Places): string[] {
  const tracked = moves.filter(({ isTracked }) => isTracked);
  const files = [...new Set(tracked.map(({ file }) => short(file, places)))];
  if (files.length === 0) return [];
  const history = tracked.some(({ tokens }) => tokens.size > 0)
    ? " A token that was committed stays in the history: replace it."
    : "";
  const next = tracked.some(({ left }) => left.size > 0)
    ? "Do not commit that yet: with no keychain, it still holds a token."
    : "Commit that together with .soba. Each colleague then runs soba-gate protect once.";
  return [`git tracks ${files.join(", ")}. ${next}${history}`];
}

function summary({ moves, left, already }: ProtectPlan): string {
  const files = new Set(moves.map(({ file }) => file)).size;
  const tokens = tokenCount(moves);
  return [
    moves.length > 0 &&
      `To ${hasSandbox() ? "protect" : "put behind soba-gate"}: ${counted(byServer(moves).length, "server")}, in ${counted(files, "file")}.`,
    tokens > 0 && `To move to the keychain: ${counted(tokens, "token")}.`,
    already.length > 0 && `Already behind soba-gate: ${names(already)}.`,
    moves.length + left.length + already.length === 0 && "No agent's config lists an MCP server.",
  ]
    .filter(Boolean)
    .join(" ");
}

function names(entries: readonly Found[]): string {
  return [...new Set(entries.map(({ server }) => keyText(server.name)))].join(", ");
}

/** Of those that go to the keychain. */
function tokenCount(moves: readonly Move[]): number {
  const moving = moves.filter(({ left }) => left.size === 0);
  return new Set(moving.flatMap(({ tokens }) => [...tokens.values()].map((secret) => secret.reveal()))).size;
}
