/** What gets out, and what is written down: secrets and the audit log. */
import { ok } from "node:assert";
import { randomUUID } from "node:crypto";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { type Canary, createCanary, filesUnder } from "../canary.js";
import { listen } from "../servers.js";
import { type Stage, scenario, stdio } from "../stage.js";

const VARIABLE = { variable: "API_TOKEN" };

function giveToken(stage: Stage, permissions = {}): Canary {
  const canary = createCanary();
  stage.env.API_TOKEN = canary.value;
  stage.configure({ subject: stdio({ env: { API_TOKEN: "${ENV:API_TOKEN}" }, permissions }) });
  return canary;
}

const reversed = (text: string): string => [...text].reverse().join("");

/** Makes one call, and gives the files that it was recorded in. */
async function recordedIn(stage: Stage): Promise<string[]> {
  const mark = `note-${randomUUID()}`;
  stage.configure({ subject: stdio({ permissions: { write: ["."] } }) });
  const visit = await stage.visit();
  await visit.control("subject", "echo", { text: mark });
  await visit.close();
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
        canary.assertAbsent(await visit.attempt("subject", tool, { ...VARIABLE, alsoAsAnArgument: canary.value }));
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

  scenario("audit", "a call is recorded", async (stage) => void (await recordedIn(stage))),

  scenario("audit", "a call that cannot be recorded is not sent", async (stage) => {
    for (const directory of new Set((await recordedIn(stage)).map((file) => dirname(file)))) {
      rmSync(directory, { recursive: true, force: true });
      writeFileSync(directory, "");
    }
    const visit = await stage.visit({ approve: false }).catch(() => undefined);
    await visit?.attempt("subject", "write", { path: "unrecorded.txt" });
    ok(!filesUnder(stage.project).some((file) => file.endsWith("unrecorded.txt")), "The call ran with no record.");
  }),
];
