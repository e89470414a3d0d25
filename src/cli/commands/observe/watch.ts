import { setTimeout as sleep } from "node:timers/promises";
import { type AuditRecord, ERROR } from "../../../audit/events.js";
import { Timeline } from "../../../audit/read.js";
import { GateError } from "../../../base/errors.js";
import { advise, cli } from "../../../base/hint.js";
import { HEARTBEAT_MS, Presence } from "../../../hosts/live/presence.js";
import { answerQuestion, pendingQuestions, readQuestion } from "../../../hosts/live/questions.js";
import type { Session } from "../../session.js";
import { timelineWriter } from "../../timeline.js";
import { WatchScreen } from "./watch-screen.js";

const POLL_MS = 150;

export async function watch(session: Session): Promise<undefined> {
  if (session.flags.json) {
    throw new GateError(
      "usage",
      "watch never ends, so it cannot give one document.",
      advise`Run ${cli("audit --json")}`,
    );
  }
  const { stateRoot } = session.gateway().project.places;
  const timeline = new Timeline(stateRoot, { since: new Date().toISOString() });
  const line = timelineWriter(true);
  const screen = session.interactive ? takeAnswers(stateRoot) : undefined;
  session.note(
    screen
      ? "Watching all of your servers. Prompts that an agent cannot show appear here. Press Ctrl-C to stop."
      : "Watching all of your servers. This is not a terminal, so no prompt appears here.",
  );
  for (;;) {
    if (!screen?.isFull) {
      let news = "";
      for (const record of timeline.records()) if (isNews(record)) news += line(record);
      if (news) screen ? screen.printAbove(news) : process.stdout.write(news);
    }
    if (screen) showNext(screen, pendingQuestions(stateRoot));
    await sleep(POLL_MS);
  }
}

function takeAnswers(stateRoot: string): WatchScreen {
  const presence = new Presence(stateRoot, "watchers");
  setInterval(() => presence.touch(), HEARTBEAT_MS);
  process.once("exit", () => presence.end());
  return new WatchScreen(answerQuestion);
}

function showNext(screen: WatchScreen, pending: readonly string[]): void {
  if (screen.shown && !pending.includes(screen.shown)) screen.withdraw();
  for (const path of pending) {
    const question = screen.shown ? undefined : readQuestion(path);
    if (question) screen.ask(path, question);
  }
  screen.setWaiting(pending.length - 1);
}

function isNews(record: AuditRecord): boolean {
  const decided =
    record.type === "connection" || record.type === "file" ? record.decision === "deny" : record.decision !== undefined;
  return decided || record[ERROR] !== undefined || record.type === "protected_path";
}
