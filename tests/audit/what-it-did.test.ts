import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import net from "node:net";
import { hostname, userInfo } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { Secret } from "../../src/redact/secret.js";
import { listening } from "../support/listeners.js";
import { scriptable, world } from "../support/world.js";

const ofType = (w, type) => w.records().filter((record) => record.type === type);

test("each path that a call changed or was refused has a record, and many are folded by folder", async () => {
  const w = world({ s: scriptable({ permissions: { write: ["."] } }) }, { a: "a", b: "b", same: "", ".env": "" });
  const gateway = await w.approved();
  await gateway.sh("echo 1 > tmp; mv tmp a; rm b; echo 1 > c; : >> same; cat .env; touch .envrc; touch $TMPDIR/own");
  await gateway.sh("mkdir out; cd out; touch $(seq 150); cd ..; touch d");
  const calls = ofType(w, "call").map((record) => record["gen_ai.tool.call.id"]);
  const lines = ofType(w, "file").map(
    (record) =>
      `${calls.indexOf(record["gen_ai.tool.call.id"])} ${record.decision} ${record.action} ${record.path.slice(w.project.length + 1)} ${record.count}`,
  );
  expect(lines).toEqual([
    ...["0 allow change a 1", "0 allow delete b 1", "0 allow create c 1", "0 deny read .env 1"],
    ...[expect.stringMatching(/^0 deny create \.envrc/), "1 allow create out 151", "1 allow create d 1"],
  ]);
  expect((await w.cli("audit --summary --json")).json.servers[0].files).toMatchObject({
    created: 153,
    changed: 1,
    deleted: 1,
  });
  expect((await w.cli("audit --denied")).stdout).toMatch(/DENIED read\s+\S+\.env\s+\(secret\)/);
});

test("a connection has its bytes and whether it reached anything, and the summary adds them up", async () => {
  const { port } = await listening(net.createServer((socket) => socket.once("data", () => socket.end("12345"))));
  const w = world({ s: scriptable({ permissions: { network: [`localhost:${port}`, "localhost:1"] } }) });
  const gateway = await w.approved();
  for (const each of [port, 1])
    await gateway.run(
      `const s = require("net").connect(${each}); s.write("\\0bc"); await require("stream/consumers").text(s).catch(() => {})`,
    );
  await gateway.close();
  expect(ofType(w, "traffic").sort((a, b) => a["server.port"] - b["server.port"])).toMatchObject([
    { "server.port": 1, reached: false, bytesSent: 0 },
    { "server.port": port, reached: true, bytesSent: 3, bytesReceived: 5 },
  ]);
  expect((await w.cli("audit --summary --json")).json.servers).toMatchObject([
    { bytesSent: 3, bytesReceived: 5, install: { hosts: [] } },
  ]);
});

test("a grant is logged as what it granted, a secret by its name, and a file says whose it is", async () => {
  const w = world();
  const { full } = await w.approved({ credentialStore: { get: async () => undefined, set: async () => {} } });
  await w.cli("allow s --write out --yes");
  await full.secrets.set("API_TOKEN", new Secret("value"));
  expect(ofType(w, "approve").at(-1)).toMatchObject({ added: [`write ${w.project}/out`], removed: [] });
  expect(ofType(w, "secret")).toMatchObject([{ action: "set", name: "API_TOKEN" }]);
  const [first] = readFileSync(join(w.state, "audit", readdirSync(join(w.state, "audit"))[0]), "utf8").split("\n");
  expect(JSON.parse(first)).toMatchObject({ "user.name": userInfo().username, "host.name": hostname() });

  const [line] = await once(createInterface({ input: w.spawn(["audit", "--follow", "--json"]).stdout }), "line");
  expect(JSON.parse(line).type).toBe("approve");
});
