import { once } from "node:events";
import { existsSync, readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { WatchScreen } from "../../../src/cli/commands/observe/watch-screen.js";
import { Presence } from "../../../src/hosts/live/presence.js";
import { answerQuestion, isWatched, pendingQuestions, readQuestion } from "../../../src/hosts/live/questions.js";
import { KEYS, watching } from "../../support/terminal.js";
import { answering, failure, scriptable, textOf, world } from "../../support/world.js";

const ASKING = { permissions: { tools: { echo: "ask" } } };
const echo = (gateway, args = {}, options = {}) => gateway.call("mcp_s_echo", args, options);
const deciders = (w) => w.records().flatMap(({ type, decision, by }) => (type === "call" ? `${decision} ${by}` : []));

function watcher(w) {
  const presence = new Presence(w.state, "watchers");
  onTestFinished(() => presence.end());
  return presence;
}

async function questions(w, count = 1) {
  await vi.waitFor(() => expect(pendingQuestions(w.state)).toHaveLength(count), 20_000);
  return pendingQuestions(w.state);
}

test("in a terminal: it shows calls and denials and takes answers, starting each question at Deny", async () => {
  const w = world({ s: scriptable(ASKING) });
  const [first, second] = [await w.approved(), await w.open()];
  expect((await failure(echo(first))).hint).toContain("soba-gate watch");
  const terminal = await watching(w);

  const allowed = echo(first, { text: "\x1b[2Jhi" });
  await terminal.sees("Run echo on s?");
  await second.call("mcp_s_other");
  await terminal.sees("allowed other");
  await terminal.allowsOnce("Run echo on s?");
  expect([textOf(await allowed), terminal.all.includes("\x1b[2J")]).toEqual(['{"text":"\\u001b[2Jhi"}', false]);

  const cancel = new AbortController();
  const cancelled = failure(echo(first, { n: 1 }, { signal: cancel.signal }));
  await terminal.sees("n: 1");
  await terminal.selectsOnce();
  const next = failure(echo(second, { n: 2 }));
  await terminal.sees("1 more waiting");
  cancel.abort();
  await terminal.sees("No longer asked");
  await terminal.sees("n: 2");
  const pressing = setInterval(() => terminal.type(KEYS.enter), 100);
  expect([(await cancelled).code, (await next).message]).toEqual(["aborted", 'The user denied "echo" on "s".']);
  clearInterval(pressing);
  await terminal.sees("DENIED echo (by user)");

  const abandoned = failure(echo(first));
  await terminal.sees("Run echo on s?");
  terminal.type(KEYS.interrupt);
  expect((await abandoned).message).toContain("nobody to ask");
  expect(deciders(w)).toEqual(["deny nobody", "allow policy", "allow user", "deny nobody", "deny user", "deny nobody"]);
});

test("keys that were typed ahead, or meant for a question that has just gone, miss the next", () => {
  const keyboard = Object.assign(new PassThrough(), { setRawMode: () => keyboard });
  vi.spyOn(process, "stdin", "get").mockReturnValue(keyboard);
  vi.spyOn(process.stderr, "write").mockReturnValue(true);
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers().restoreAllMocks());
  const answers = [];
  const screen = new WatchScreen((...answer) => answers.push(answer) > 0);
  const question = { project: "p", host: "h", title: "?", text: "t", fullText: "t" };
  const allow = () => ["down", "return"].map((name) => keyboard.emit("keypress", "", { name }));
  screen.ask("first", question);
  allow();
  screen.withdraw();
  screen.ask("second", question);
  vi.advanceTimersByTime(900);
  allow();
  expect(answers).toEqual([]);
  vi.runAllTimers();
  allow();
  expect(answers).toEqual([["second", "once"]]);
});

test("an answer counts once, and only while the question stands", async () => {
  const w = world({ s: scriptable(ASKING) });
  const gateway = await w.approved();
  watcher(w);
  const denied = failure(echo(gateway, { n: 1 }));
  const [one] = await questions(w);
  expect(readQuestion(one).text).toContain("n: 1");
  expect([answerQuestion(one, "deny"), answerQuestion(one, "always")]).toEqual([true, false]);
  await denied;

  const cancel = new AbortController();
  const cancelled = failure(echo(gateway, { n: 1 }, { signal: cancel.signal }));
  const [two] = await questions(w);
  expect(answerQuestion(one, "once")).toBe(false);
  cancel.abort();
  await Promise.all([cancelled, questions(w, 0)]);
  expect(answerQuestion(two, "always")).toBe(false);

  const both = Promise.all([echo(gateway), echo(gateway)]);
  answerQuestion((await questions(w))[0], "session");
  await both;
  expect(deciders(w)).toEqual(["deny user", "deny nobody", "allow user", "allow session"]);
});

test("a host that can ask is asked itself, and an approval never goes to a watcher", async () => {
  const w = world({ s: scriptable(ASKING) });
  watcher(w);
  expect((await failure((await w.open()).approve("s"))).message).toContain("nobody to ask");
  const prompt = answering("once");
  await echo(await w.approved({ prompt }));
  expect(prompt.asked).toHaveLength(1);
});

test("a network prompt goes there too", async () => {
  const w = world();
  const gateway = await w.approved();
  watcher(w);
  const fetched = gateway.run('await fetch("http://unlisted.test/")');
  const [path] = await questions(w);
  expect(readQuestion(path).title).toContain("connect to unlisted.test");
  answerQuestion(path, "deny");
  await fetched;
  expect(w.records({ denied: true })).toMatchObject([{ "server.address": "unlisted.test", by: "user" }]);
});

test("so does a sampling prompt", async () => {
  const w = world();
  const sample = answering({ role: "assistant", model: "m", content: { type: "text", text: "hi" } });
  const gateway = await w.approved({ sample });
  watcher(w);
  const params = { maxTokens: 9, messages: [{ role: "user", content: { type: "text", text: "Say hi" } }] };
  const request = JSON.stringify({ id: "x", method: "sampling/createMessage", params });
  const answered =
    'while (!server.received.some(({ id }) => id === "x")) await new Promise((go) => setTimeout(go, 20))';
  const call = gateway.run(`server.send(${request}); ${answered}`);
  const [path] = await questions(w);
  expect([readQuestion(path).text, sample.asked]).toEqual([expect.stringContaining("Say hi"), []]);
  answerQuestion(path, "once");
  await call;
  expect(sample.asked).toHaveLength(1);
});

test("a watcher that has gone silent or has no terminal is nobody, and a dead gateway asks nothing", async () => {
  const w = world({ s: scriptable(ASKING) });
  await w.approved();
  const silent = watcher(w);
  utimesSync(silent.directory, 0, 0);
  expect(isWatched(w.state)).toBe(false);
  silent.end();
  await once(w.spawn(["watch"]).stderr, "data");
  expect(isWatched(w.state)).toBe(false);

  watcher(w);
  const caller = w.spawn(["call", "s", "echo"]);
  const [path] = await questions(w);
  caller.kill("SIGKILL");
  await questions(w, 0);
  expect(existsSync(path)).toBe(true);
  new Presence(w.state, "gateways").end();
  expect(existsSync(path)).toBe(false);
});

test("a sandbox can neither see nor answer a question, with HOME and unix sockets granted", async () => {
  const permissions = { read: ["~"], unixSockets: true, tools: { run: "allow" } };
  const w = world({ s: scriptable({ trustMode: "dangerous", permissions: { ...permissions, write: ["~/.local"] } }) });
  w.state = w.env.SOBA_GATE_HOME = join(w.home, ".local/state/soba-gate");
  const gateway = await w.approved();
  watcher(w);
  const call = echo(gateway);
  const [path] = await questions(w);
  const attempt = `ls ${w.state}/live/gateways && echo listed; cat ${path} && echo read; mv ${path} ${path}.once && echo answered`;
  expect(await gateway.sh(`${attempt}; mkdir -p ${w.state}/live/watchers/1.x.y`)).not.toMatch(
    /^(listed|read|answered)$|Run echo/m,
  );
  expect([pendingQuestions(w.state), readdirSync(join(w.state, "live/watchers")).length]).toEqual([[path], 1]);
  expect(await w.outside(attempt)).toMatch(/listed.*read.*answered/s);
  await call;
});
