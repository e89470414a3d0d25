/**
 * Carries out a plan. The order is what lets it be killed at any point: tokens are stored before an entry names them, a
 * server has listed its tools before a host is pointed at it, and an original is kept before its file is replaced.
 */
import { isDeepStrictEqual } from "node:util";
import { replaceText } from "../config/edit.js";
import { ForeignFile } from "../config/import/foreign.js";
import { GateError } from "../errors.js";
import { editConfig } from "../manage/editing.js";
import { findCredentials } from "../redact/credentials.js";
import { isGuessable } from "../redact/words.js";
import type { Target } from "./destination.js";
import type { Originals } from "./originals.js";
import type { Left, Move } from "./plan.js";
import { launchOf, rewritten } from "./rewrite.js";
import { commandLineIn } from "./serving.js";

const STARTS_AT_ONCE = 4;

export interface Protecting {
  readonly originals: Originals;
  /** For the audit log, when `--yes` consented rather than a person. */
  readonly answeredBy?: "flag";
  /** Asked, one at a time, about each server that wants a login. */
  logsIn(target: Target): Promise<boolean>;
  listed(target: Target, tools: number): void;
}

export interface Protected {
  readonly moved: readonly Move[];
  readonly failed: readonly Left[];
  /** Files that still hold a token that was moved: in a comment, or in an entry that was left alone. */
  readonly lingering: readonly { file: string; token: string }[];
}

export function protect(moves: readonly Move[], protecting: Protecting): Promise<Protected> {
  return protecting.originals.alone(async () => {
    const failures = await bringIn([...new Set(moves.map(({ target }) => target))], protecting);
    const failed = new Map(moves.map((move) => [move, failures.get(move.target)]));
    const lingering = [];
    for (const file of new Set(moves.map((move) => move.file))) {
      const ready = moves.filter((move) => move.file === file && !failed.get(move));
      const fail = (move: Move, error: unknown): void =>
        void failed.set(move, move.target.destination.core.outlet.error(error));
      try {
        if (ready.length > 0) lingering.push(...(await rewriteFile(file, ready, protecting.originals, fail)));
      } catch (error) {
        for (const move of ready) fail(move, error);
      }
    }
    return {
      moved: moves.filter((move) => !failed.get(move)),
      failed: [...failed].flatMap(([move, failure]) => (failure ? { ...move, failure } : [])),
      lingering,
    };
  });
}

/** A server that fails stays in our config, so that the advice in its failure can be followed. */
async function bringIn(targets: readonly Target[], protecting: Protecting): Promise<Map<Target, GateError>> {
  const failures = new Map<Target, GateError>();
  const attempt = async (target: Target, step: (target: Target) => Promise<void>): Promise<void> => {
    if (failures.has(target)) return;
    await step(target).catch((error) => failures.set(target, target.destination.core.outlet.error(error)));
  };
  for (const target of targets) await attempt(target, writeEntry);

  const waiting = [...targets];
  const work = async (): Promise<void> => {
    for (let target = waiting.shift(); target; target = waiting.shift()) {
      await attempt(target, (each) => approveAsShown(each, protecting));
      await attempt(target, (each) => list(each, protecting));
    }
  };
  await Promise.all(Array.from({ length: STARTS_AT_ONCE }, work));

  for (const [target, { code }] of [...failures]) {
    if (code !== "login_required" || !(await protecting.logsIn(target))) continue;
    failures.delete(target);
    await attempt(target, async ({ destination, id }) => void (await destination.core.login(id)));
    await attempt(target, (each) => list(each, protecting));
  }
  return failures;
}

async function writeEntry({ destination: { core }, id, entry, tokens }: Target): Promise<void> {
  if (!entry) return;
  for (const [name, secret] of tokens) await core.secrets.set(name, secret);
  await editConfig(core.project, async (draft) => {
    draft.addServer(id, entry, () => {});
    draft.save();
  });
  await core.reload();
}

/** The consent was to the terms in the plan, and answers no other question. */
async function approveAsShown(target: Target, { answeredBy }: Protecting): Promise<void> {
  const { destination, id, proposal, isApproved } = target;
  const { store, config } = destination.core.fleet.get(id);
  if (isApproved) return;
  if (store.consent.standing(config).proposal.digest !== proposal.digest)
    throw new GateError("not_approved", `"${id}" has changed since it was shown.`, `Run soba-gate approve ${id}`);
  const answers: ("always" | "deny")[] = ["always"];
  await destination.core.approve(id, { answeredBy, prompt: () => answers.pop() ?? "deny" });
}

async function list(target: Target, protecting: Protecting): Promise<void> {
  const { destination, id } = target;
  const { core } = destination;
  await core.start(id);
  const withheld = core.status().servers.find((server) => server.id === id)?.withheldTools ?? [];
  const tools = core.tools().filter(({ server }) => server === id);
  await core.stop(id);
  if (withheld.length > 0)
    throw new GateError("tool_changed", `The tools of "${id}" have changed.`, `Run soba-gate approve ${id}`);
  protecting.listed(target, tools.length);
}

async function rewriteFile(
  file: string,
  moves: readonly Move[],
  originals: Originals,
  fail: (move: Move, error: unknown) => void,
): Promise<Protected["lingering"]> {
  // Read again: the host may have written it while the servers were installed.
  const first = ForeignFile.read(file) ?? new ForeignFile(file, "");
  let current = first;
  const moved: Move[] = [];
  for (const move of moves) {
    const { host, server, launch, tokens, target } = move;
    try {
      if (!isDeepStrictEqual(launchOf(current.at(server.path)), launchOf(server.fields)))
        throw new GateError("config_invalid", "The entry changed meanwhile.", "Run the command again.");
      const { next, undo } = rewritten(current, server.path, launch);
      const { configFile } = target.destination.core.project;
      const about = { host: host.id, file, name: server.name, path: [...server.path], id: target.id, configFile };
      const isSecret = tokens.size > 0 || findCredentials(undo.before).length > 0;
      await originals.keep({ ...about, line: commandLineIn(launch) }, undo, isSecret);
      current = next;
      moved.push(move);
    } catch (error) {
      fail(move, error);
    }
  }
  if (current !== first) replaceText(file, first.text, current.text);
  return moved
    .flatMap(({ tokens }) => [...tokens])
    .filter(([, secret]) => !isGuessable(secret.reveal()) && current.text.includes(secret.reveal()))
    .map(([token]) => ({ file, token }));
}
