/** What `protect` and `unprotect` say. */
import { relative } from "node:path";
import { credentialPaths, isWithin, type Places } from "../policy/paths.js";
import { printableLine } from "../redact/printable.js";
import { realDisk } from "../sandbox/disk.js";
import { backendRow, describe } from "../words/describe.js";
import { counted, keyText, type Row, table } from "../words/layout.js";
import type { Target } from "./destination.js";
import { labelled } from "./grants.js";
import type { Found } from "./hosts/discover.js";
import type { Item, Left, Move, Plan } from "./plan.js";
import type { Protected } from "./protect.js";

const NAMED_STORES = 3;
const FEWEST_TO_GROUP = 3;

/** Each server as it is today and as it would be, then a summary that fits on one screen. */
export function planReport({ moves, left, unreadable }: Plan, places: Places): string {
  const targets = [...new Set(moves.map(({ target }) => target))];
  const described = targets.map((target) => ({ target, rows: rowsOf(target, moves, places) }));
  // Said once, so that what sets one server apart stands out.
  const confined = described.filter(({ target }) => target.proposal.sandboxed && !target.isApproved);
  const isCommon = (label: string, value: string): boolean =>
    confined.length >= FEWEST_TO_GROUP &&
    confined.every(({ rows }) => rows.some((row) => row[0] === label && row[1].includes(value)));
  const those = (rows: readonly Row[], common: boolean): Row[] =>
    rows.map(([label, values]) => [label, values.filter((value) => isCommon(label, value) === common)]);
  return [
    ...described.map((each) => block(each.target.id, confined.includes(each) ? those(each.rows, false) : each.rows)),
    ...(confined.length >= FEWEST_TO_GROUP
      ? [
          block(
            `For each of ${confined.map(({ target }) => target.id).join(", ")}, also`,
            those(confined[0]?.rows ?? [], true),
          ),
        ]
      : []),
    ...left.map((each) => leftBlock(each, places)),
    ...unreadable.map(({ file, failure }) => block(`${short(file, places)} is left alone`, reasonRows({ failure }))),
  ].join("\n\n");
}

export function planSummary({ moves, left, already, stale }: Plan): string {
  const servers = new Set(moves.map(({ target }) => target)).size;
  const files = new Set(moves.map(({ file }) => file)).size;
  const tokens = tokenCount(moves);
  return [
    moves.length > 0 && `To protect: ${counted(servers, "server")}, in ${counted(files, "file")}.`,
    tokens > 0 && `To move to the keychain: ${counted(tokens, "token")}.`,
    stale.length > 0 && `To point at this soba-gate, since the one that they name is gone: ${names(stale)}.`,
    left.length > 0 && `Left alone: ${names(left)}.`,
    already.length > 0 && `Protected already: ${names(already)}.`,
    [moves, left, already, stale].flat().length === 0 && "No host's file lists a server.",
  ]
    .filter(Boolean)
    .join("\n");
}

export function trackedWarning(file: string, moves: readonly Move[], places: Places): string {
  if (moves.some(({ configFile }) => configFile === file))
    return `git tracks ${short(file, places)}. If you commit its new entries, your colleagues get them, with no token, and each approves them anew.`;
  const hasTokens = moves.some((move) => move.file === file && move.tokens.size > 0);
  return [
    `git tracks ${short(file, places)}. Its entries will name paths on this machine, so if you commit the change, those servers stop working for your colleagues. Keep it out of your commits; each colleague can run soba-gate protect.`,
    ...(hasTokens ? ["A token that was committed stays in the history: replace it."] : []),
  ].join(" ");
}

export function protectedReport({ moved, failed, lingering }: Protected, places: Places): string {
  const hosts = [...new Set(moved.map(({ host }) => host.name))];
  const servers = new Set(moved.map(({ id, configFile }) => `${id} ${configFile}`)).size;
  const tokens = tokenCount(moved);
  const lines = [
    `Protected ${counted(servers, "server")}${tokens > 0 ? `, and moved ${counted(tokens, "token")} to the keychain` : ""}.`,
    ...new Set(
      lingering.map(({ file, token }) => printableLine(`${token} is still in ${short(file, places)}: take it out.`)),
    ),
    ...(failed.length > 0
      ? [`As they were: ${names(failed)}. Once the cause is fixed, run soba-gate protect again.`]
      : []),
    ...(moved.length > 0 ? [`Restart ${hosts.join(", ")}. To undo this, run soba-gate unprotect`] : []),
  ];
  return [...failed.map((each) => leftBlock(each, places)), lines.join("\n")].join("\n\n");
}

export function short(path: string, { home, projectRoot }: Places): string {
  const inProject = isWithin(projectRoot, path) && !isWithin(projectRoot, home);
  return printableLine(
    inProject ? relative(projectRoot, path) : isWithin(home, path) ? `~/${relative(home, path)}` : path,
  );
}

function rowsOf(target: Target, moves: readonly Move[], places: Places): Row[] {
  const own = moves.filter((move) => move.target === target);
  const { configFile, places: its, env } = target.destination.core.project;
  return [
    ["Host", own.map((move) => whereIs(move, places))],
    ["Today", [...new Set(own.flatMap((move) => todayOf(move, places)))]],
    ["Note", [...new Set(own.flatMap(({ notes }) => notes))]],
    ["Config", [`${short(configFile, places)}${target.entry ? "" : ", which has it already"}`]],
    ...(target.isApproved ? [] : [...describe(target.proposal, its), backendRow(target.proposal, env)]),
    ["Implied", labelled(target.grants)],
  ];
}

function leftBlock(left: Left, places: Places): string {
  return block(`${keyText(left.server.name)} is left alone`, [
    ["Host", [whereIs(left, places)]],
    ["Today", todayOf(left, places)],
    ...reasonRows(left),
  ]);
}

function reasonRows({ failure: { message, hint } }: Pick<Left, "failure">): Row[] {
  return [
    ["Because", message.split("\n")],
    ["Next", hint ? hint.split("\n") : []],
  ];
}

function block(title: string, rows: readonly Row[]): string {
  return `${title}\n${table(rows).replace(/^/gm, "  ")}`;
}

function whereIs({ host, file, server }: Found, places: Places): string {
  const project = server.project === undefined ? "" : `, for ${server.project}`;
  return `${host.name}, as ${keyText(server.name)} in ${short(file, places)}${project}`;
}

function todayOf({ server: { fields }, host, tokens }: Item, { home }: Places): string[] {
  const stores = credentialPaths(home).filter((path) => realDisk.kind(path));
  const named = stores.slice(0, NAMED_STORES).map((path) => `~/${relative(home, path)}`);
  const local = [
    `all your files${named.length > 0 ? ` (${named.join(", ")}…)` : ""}, and any host`,
    ...(host.passes === "all" ? [`every variable that ${host.name} has`] : []),
  ];
  return [
    ...(fields.command ? local : ["whatever is sent to it, with no record"]),
    ...(tokens.size > 0 ? [`in clear text: ${[...tokens.keys()].join(", ")}`] : []),
  ];
}

function names(entries: readonly Found[]): string {
  return [...new Set(entries.map(({ server }) => keyText(server.name)))].join(", ");
}

function tokenCount(items: readonly Item[]): number {
  return new Set(items.flatMap(({ tokens }) => [...tokens.values()].map((secret) => secret.reveal()))).size;
}
