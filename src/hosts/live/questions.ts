/**
 * Prompts that go to `soba-gate watch`. A question is a file that is never changed, with a name that is never reused.
 *
 * To answer is to rename that file, and to withdraw is to delete it. Only one of those can succeed, once. So an answer
 * is for the text that was shown, and a watcher knows whether its own was the one.
 */
import { randomUUID } from "node:crypto";
import { existsSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod/mini";
import { attempt } from "../../base/errors.js";
import type { Answer, PromptRequest } from "../../gate/api.js";
import { ANSWERS } from "../choices.js";
import { namesIn, readNote, writeNote } from "./notes.js";
import { type Presence, present } from "./presence.js";

const SUFFIX = ".question";
const POLL_MS = 100;
const LONGEST_WAIT_MS = 10 * 60_000;

const questionSchema = z.object({
  project: z.string(),
  host: z.string(),
  title: z.string(),
  text: z.string(),
  fullText: z.string(),
  subject: z.optional(z.string()),
  recipient: z.optional(z.string()),
});

export type Question = z.infer<typeof questionSchema>;

export function isWatched(stateRoot: string): boolean {
  return present(stateRoot, "watchers").length > 0;
}

/** Gives undefined once the answer is not needed, or nobody is left to give it. */
export async function askWatchers(
  stateRoot: string,
  gateway: Presence,
  question: Question,
  signal: PromptRequest["signal"],
): Promise<Answer | undefined> {
  const path = join(gateway.directory, `${Date.now()}-${randomUUID()}${SUFFIX}`);
  const deadline = performance.now() + LONGEST_WAIT_MS;
  gateway.touch();
  writeNote(path, question);
  while (existsSync(path) && isWatched(stateRoot) && !signal.aborted && performance.now() < deadline) {
    await sleep(POLL_MS);
    gateway.touch();
  }
  rmSync(path, { force: true });
  const answer = ANSWERS.find((each) => existsSync(`${path}.${each}`));
  if (answer) rmSync(`${path}.${answer}`);
  return answer;
}

/** The paths of the questions that wait, oldest first. */
export function pendingQuestions(stateRoot: string): string[] {
  return present(stateRoot, "gateways")
    .flatMap((gateway) => namesIn(gateway, SUFFIX).map((name) => ({ gateway, name })))
    .sort((a, b) => a.name.localeCompare(b.name))
    .map(({ gateway, name }) => join(gateway, name));
}

export function readQuestion(path: string): Question | undefined {
  return readNote(path, questionSchema);
}

/** False if it was withdrawn, or another watcher was first. */
export function answerQuestion(path: string, answer: Answer): boolean {
  const rename = (): boolean => {
    renameSync(path, `${path}.${answer}`);
    return true;
  };
  return attempt(rename) ?? false;
}
