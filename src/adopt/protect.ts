/**
 * Carries out a plan. The order is what lets it be killed at any point: tokens are stored before an entry names them, a
 * server has listed its tools before a host is pointed at it, and an original is kept before its file is replaced.
 */

import { basename, dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { ForeignFile, LARGEST_FILE_BYTES } from "../config/import/foreign.js";
import { replaceText } from "../config/replace.js";
import { readText } from "../config/source.js";
import { propose } from "../consent/proposal.js";
import type { Outlet } from "../core/outlet.js";
import { GateError } from "../errors.js";
import { editConfig } from "../manage/editing.js";
import { findCredentials } from "../redact/credentials.js";
import { isGuessable } from "../redact/words.js";
import { realDisk } from "../sandbox/disk.js";
import type { Target } from "./destination.js";
import type { Originals } from "./entries/originals.js";
import { launchOf, rewritten } from "./entries/rewrite.js";
import { commandLineIn } from "./entries/serving.js";
import type { Left, Plan, Rewrite } from "./plan.js";

const STARTS_AT_ONCE = 4;

export interface Protecting {
  readonly originals: Originals;
  readonly outlet: Outlet;
  /** For the audit log, when `--yes` consented rather than a person. */
  readonly answeredBy?: "flag";
  /** Asked, one at a time, about each server that wants a login. */
  logsIn(target: Target): Promise<boolean>;
  listed(target: Target, tools: number): void;
}

export interface Protected {
  readonly moved: readonly Rewrite[];
  readonly failed: readonly Left[];
  /** Files that still hold a token that was moved: in a comment, in an entry that was left alone, or as a backup. */
  readonly lingering: readonly { file: string; token: string }[];
}

export function protect({ moves, stale }: Pick<Plan, "moves" | "stale">, protecting: Protecting): Promise<Protected> {
  return protecting.originals.alone(async () => {
    const failures = await bringIn([...new Set(moves.map(({ target }) => target))], protecting);
    const failed = new Map<Rewrite, GateError | undefined>(moves.map((move) => [move, failures.get(move.target)]));
    const fail = (rewrite: Rewrite, error: unknown): void => void failed.set(rewrite, protecting.outlet.error(error));
    const ready = [...moves, ...stale].filter((each) => !failed.get(each));
    for (const file of new Set(ready.map((each) => each.file))) {
      const own = ready.filter((each) => each.file === file);
      await rewriteFile(file, own, protecting.originals, fail).catch((error) => {
        for (const each of own) fail(each, error);
      });
    }
    const moved = ready.filter((each) => !failed.get(each));
    return {
      moved,
      failed: [...failed].flatMap(([each, failure]) => (failure ? { ...each, failure } : [])),
      lingering: moved.flatMap(lingeringOf),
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
  if (isApproved) return;
  const { config, project } = destination.core.fleet.get(id);
  if (propose(config, project).digest !== proposal.digest)
    throw new GateError("not_approved", `"${id}" has changed since it was shown.`, `Run soba-gate approve ${id}`);
  const answers: ("always" | "deny")[] = ["always"];
  await destination.core.approve(id, {
    answeredBy,
    unsandboxed: proposal.entry.transport === "stdio" && !proposal.sandboxed,
    prompt: () => answers.pop() ?? "deny",
  });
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
  rewrites: readonly Rewrite[],
  originals: Originals,
  fail: (rewrite: Rewrite, error: unknown) => void,
): Promise<void> {
  // Read again: the host may have written it while the servers were installed.
  const first = ForeignFile.read(file) ?? new ForeignFile(file, "");
  let current = first;
  for (const rewrite of rewrites) {
    const { host, server, launch, tokens, id, configFile } = rewrite;
    try {
      if (!isDeepStrictEqual(launchOf(current.at(server.path)), launchOf(server.fields)))
        throw new GateError("config_invalid", "The entry changed meanwhile.", "Run the command again.");
      const { next, undo } = rewritten(current, server.path, launch);
      const about = { host: host.id, file, name: server.name, path: [...server.path], id, configFile };
      const isSecret = tokens.size > 0 || findCredentials(undo.before).length > 0;
      await originals.keep({ ...about, line: commandLineIn(launch) }, undo, isSecret);
      current = next;
    } catch (error) {
      fail(rewrite, error);
    }
  }
  if (current !== first) replaceText(file, first.text, current.text);
}

/** Hosts and editors leave copies such as `.claude.json.backup` beside a file. */
function lingeringOf({ file, tokens }: Rewrite): Protected["lingering"] {
  const telling = [...tokens].filter(([, secret]) => !isGuessable(secret.reveal()));
  const copies =
    telling.length > 0 ? realDisk.list(dirname(file)).filter((name) => name.startsWith(basename(file))) : [];
  return copies.flatMap((name) => {
    const copy = join(dirname(file), name);
    try {
      const text = readText(copy, LARGEST_FILE_BYTES) ?? "";
      return telling.filter(([, secret]) => text.includes(secret.reveal())).map(([token]) => ({ file: copy, token }));
    } catch {
      return [];
    }
  });
}
