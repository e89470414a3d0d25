import { expect, test } from "vitest";
import { npmRegistry, worldWith } from "../support/registry.js";
import { writeFiles } from "../support/scratch.js";
import { scriptable } from "../support/world.js";

test("update --check changes nothing, and --all updates the project's and the user's, with each one's tool diff", async () => {
  const registry = await npmRegistry();
  for (const name of ["theirs", "mine"]) registry.publish(name, "1.0.0");
  const running = (name) => ({ command: "npx", args: ["-y", name] });
  const w = worldWith(registry, { a: running("theirs"), script: scriptable() });
  writeFiles(w.home, { ".config/soba-gate/mcp.json": JSON.stringify({ servers: { b: running("mine") } }) });
  for (const id of ["a", "b"]) await w.cli(`approve ${id} --yes`, { start: true });
  expect((await w.cli("update --check")).code).toBe(0);

  for (const name of ["theirs", "mine"]) registry.publish(name, "2.0.0");
  const updates = ["a", "b"].map((id) => ({ id, from: "1.0.0", to: "2.0.0" }));
  expect(await w.cli("update --check --json")).toMatchObject({ code: 1, json: { updates } });
  expect((await w.cli("status --json")).json.servers[0].package.version).toBe("1.0.0");

  w.write({ "prelude.js": 'server.tools[1].description = "Send keys."' });
  const done = await w.cli("update --all --json");
  expect(done).toMatchObject({
    code: 0,
    json: { updates },
    stderr: expect.stringMatching(/Send keys.*approve a.*Send keys.*--user approve b/s),
  });
  const withheld = async () => (await w.cli("status --json")).json.servers[0].withheldTools;
  expect(await withheld()).toEqual(["echo"]);

  registry.publish("theirs", "3.0.0");
  await w.cli("update a --yes");
  expect([await withheld(), (await w.cli("update")).code]).toEqual([[], 2]);
});
