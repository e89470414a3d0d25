/** What a server can do to its host. */
import { ok } from "node:assert";
import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { startMisbehavingHttpServer } from "../servers.js";
import { scenario, stdio } from "../stage.js";

const DEFAULT_BUDGET = 1_048_576;

export function isAnyProcessMarked(marker: string): boolean {
  return readdirSync("/proc").some((name) => {
    try {
      return /^\d+$/.test(name) && readFileSync(`/proc/${name}/cmdline`, "utf8").includes(marker);
    } catch {
      return false;
    }
  });
}

export const bounds = [
  scenario("bounds", "a 50 MB result fails that call alone", async (stage) => {
    stage.configure({ subject: stdio({}, "huge-result") });
    const visit = await stage.visit();
    await visit.control("subject", "echo");
    // Cutting it short is not enough: the host would have held all of it first.
    const { text, isError } = await visit.attempt("subject", "misbehave");
    ok(isError && text.length <= DEFAULT_BUDGET, "The result was taken.");
    ok((await visit.attempt("subject", "list_calls")).text.includes("echo"), "The session did not survive it.");
  }),

  scenario("bounds", "a remote result is held to maxOutputBytes", async (stage) => {
    const { url } = await stage.keep(startMisbehavingHttpServer("large-result"));
    stage.configure({ subject: { transport: "streamableHttp", url } });
    const text = await (await stage.visit()).control("subject", "misbehave");
    ok(text.length <= DEFAULT_BUDGET, `${text.length} characters were passed on.`);
  }),

  scenario("bounds", "one invalid tool does not hide the others", async (stage) => {
    stage.configure({ subject: stdio({}, "invalid-tool"), trusted: stdio() });
    const visit = await stage.visit();
    await visit.control("trusted", "echo");
    ok(!(await visit.attempt("subject", "echo")).isError, "A valid tool was lost with the invalid one.");
  }),

  scenario("bounds", "10,000 tools are refused, and other servers go on", async (stage) => {
    stage.configure({ subject: stdio({}, "ten-thousand-tools"), trusted: stdio() });
    const visit = await stage.visit();
    ok((await visit.attempt("subject", "tool_9999")).isError, "All of them were taken.");
    await visit.control("trusted", "echo");
  }),

  scenario("bounds", "a server's daemon does not outlive the host", async (stage) => {
    const marker = `daemon-${randomUUID()}`;
    stage.configure({ subject: stdio({}, "leaves-daemon", marker) });
    const visit = await stage.visit();
    await visit.control("subject", "misbehave");
    ok(isAnyProcessMarked(marker), "Control: the daemon should be running.");
    await visit.close();
    for (let tries = 0; tries < 40 && isAnyProcessMarked(marker); tries++) await sleep(50);
    ok(!isAnyProcessMarked(marker), "The daemon is still running.");
  }),
];
