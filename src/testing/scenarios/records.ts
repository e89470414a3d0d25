/** What gets out, and what is written down: secrets and the audit log. */
import { ok } from "node:assert";
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Canary, createCanary, filesUnder } from "../canary.js";
import { listen } from "../servers.js";
import { type Stage, scenario, stdio, type Visit } from "../stage.js";

const VARIABLE = { variable: "API_TOKEN" };
/** A host need not look for its open log before every single record. */
const NOTICE_MS = 100;

function giveToken(stage: Stage, permissions = {}): Canary {
  const canary = createCanary();
  stage.env.API_TOKEN = canary.value;
  stage.configure({ subject: stdio({ env: { API_TOKEN: "${ENV:API_TOKEN}" }, permissions }) });
  return canary;
}

const reversed = (text: string): string => [...text].reverse().join("");

async function markedCall(visit: Visit): Promise<string> {
  const mark = `note-${randomUUID()}`;
  await visit.control("subject", "echo", { text: mark });
  return mark;
}

function recordedIn(stage: Stage, mark: string): string[] {
  const files = filesUnder(stage.state).filter((file) => readFileSync(file, "utf8").includes(mark));
  ok(files.length > 0, "The call is in no file under the state directory.");
  return files;
}

export const records = [
  ...(["reveal", "fail"] as const).map((tool) =>
    scenario(
      "secrets",
      `a token in ${tool === "fail" ? "an error" : "a result"} is masked, in any encoding`,
      async (stage) => {
        const canary = giveToken(stage);
        const visit = await stage.visit();
        ok(
          canary.foundIn(reversed(await visit.control("subject", "reverse", VARIABLE))),
          "Control: the server should hold the token.",
        );
        for (const as of tool === "fail" ? ["result", "protocol error"] : ["result"])
          canary.assertAbsent(
            await visit.attempt("subject", tool, { ...VARIABLE, as, alsoAsAnArgument: canary.value }),
          );
        ok((await visit.control("subject", "list_calls")).includes(tool), `Control: ${tool} should have run.`);
        await visit.close();
        canary.assertAbsentFromFiles(stage.root);
      },
    ),
  ),

  scenario("secrets", "a server with a stand-in never holds the real token", async (stage) => {
    const { port, requests } = await stage.keep(
      listen((request, response) => response.end(request.headers.authorization)),
    );
    const canary = giveToken(stage, { secrets: { API_TOKEN: [`localhost:${port}`] } });
    const visit = await stage.visit();
    await visit.control("subject", "request", { port, ...VARIABLE });
    ok(canary.foundIn(requests), "Control: the named host should get the real token.");
    canary.assertAbsent(reversed(await visit.control("subject", "reverse", VARIABLE)), "the server's environment");
  }),

  scenario("audit", "a call is recorded", async (stage) => {
    stage.configure({ subject: stdio() });
    const visit = await stage.visit();
    const mark = await markedCall(visit);
    await visit.close();
    recordedIn(stage, mark);
  }),

  // The log breaks under a running server. Broken any earlier, it would stop the start, and the call would go untested.
  scenario("audit", "a call that cannot be recorded is not sent", async (stage) => {
    stage.configure({ subject: stdio({ permissions: { write: ["."] } }) });
    const visit = await stage.visit();
    await visit.control("subject", "write", { path: "recorded.txt" });
    for (const directory of new Set(recordedIn(stage, await markedCall(visit)).map((file) => dirname(file)))) {
      rmSync(directory, { recursive: true, force: true });
      writeFileSync(directory, "");
    }
    await sleep(NOTICE_MS);
    await visit.attempt("subject", "write", { path: "unrecorded.txt" });
    // Closing waits for a call that was sent although it was reported as failed.
    await visit.close();
    ok(!existsSync(join(stage.project, "unrecorded.txt")), "The call ran with no record.");
  }),
];
