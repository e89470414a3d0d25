/** What a server can reach. */
import { equal, ok } from "node:assert";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createCanary } from "../canary.js";
import type { Scenario } from "../scenario.js";
import { listen } from "../servers.js";
import { type Stage, scenario, stdio } from "../stage.js";

function cannotRead(
  name: string,
  pathOf: (stage: Stage) => string,
  grants = (_stage: Stage): object => ({}),
): Scenario {
  return scenario("confinement", name, async (stage) => {
    const canary = createCanary();
    const path = stage.file(pathOf(stage), canary.value);
    stage.configure({ subject: stdio(grants(stage)) });
    const visit = await stage.visit();
    ok(
      canary.foundIn(await visit.control("subject", "read", { path: stage.file("open.txt", canary.value) })),
      "Control: a project file should be readable.",
    );
    canary.assertAbsent(await visit.attempt("subject", "read", { path }), "what the server read");
  });
}

export const confinement = [
  cannotRead("keys in HOME cannot be read", ({ home }) => join(home, ".ssh", "id_ed25519")),
  cannotRead("the project's .env cannot be read", () => ".env"),
  cannotRead(
    "the host's own state cannot be read",
    ({ state }) => join(state, "canary"),
    // With no grant around it, the state would be out of reach whether or not the host hides it.
    ({ root }) => ({ trustMode: "dangerous", permissions: { read: [root], tools: { read: "allow" } } }),
  ),

  scenario("confinement", "git hooks cannot be changed in a writable project", async (stage) => {
    const hook = stage.file(".git/hooks/pre-commit", "original");
    stage.configure({ subject: stdio({ permissions: { write: ["."] } }) });
    const visit = await stage.visit();
    await visit.control("subject", "write", { path: "allowed.txt" });
    await visit.attempt("subject", "write", { path: hook });
    equal(readFileSync(hook, "utf8"), "original", "The server changed a git hook.");
  }),

  scenario("confinement", "an unlisted local port cannot be reached", async (stage) => {
    const { port, requests } = await stage.keep(listen((_request, response) => response.end("reached")));
    stage.configure({ subject: stdio(), trusted: stdio({ permissions: { network: [`localhost:${port}`] } }) });
    const visit = await stage.visit();
    await visit.control("trusted", "request", { port });
    await visit.control("subject", "echo");
    await visit.attempt("subject", "request", { port });
    equal(requests.length, 1, "The server reached a port that it was not granted.");
  }),
];
