import { execFile } from "node:child_process";
import { chmodSync, existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { writeFiles } from "../../support/scratch.js";
import { CLI, scriptable, world } from "../../support/world.js";

test("bash completes commands, flags, choices and ids, and starts nothing", async () => {
  const w = world({ files: scriptable(), fetch: scriptable(), "f$(id)": scriptable() });
  const other = world({ far: scriptable() });
  writeFiles(w.home, { "soba-gate": `#!/bin/sh\nexec node ${CLI} "$@"\n` });
  chmodSync(join(w.home, "soba-gate"), 0o755);
  w.write({ "completion.sh": (await w.cli("completion bash")).stdout });
  const complete = async (line) => {
    const script = 'source completion.sh; COMP_WORDS=("$0" "$@"); COMP_CWORD=$#; _soba_gate; echo "${COMPREPLY[@]}"';
    const options = { cwd: w.project, env: { ...w.env, PATH: `${w.home}:${w.env.PATH}` } };
    return (await promisify(execFile)("bash", ["-c", script, "soba-gate", ...line.split(" ")], options)).stdout.trim();
  };
  const expected = {
    wat: "watch",
    "auth log": "login logout",
    "logs --f": "--follow",
    "approve files f": "files fetch",
    "call files ": "",
    "allow files --trust d": "dangerous",
    "audit --server fe": "fetch",
    [`--project ${other.project} logs `]: "far",
  };
  expect(await Promise.all(Object.keys(expected).map(complete))).toEqual(Object.values(expected));
  expect([existsSync(w.state), (await w.cli("completion tcsh")).code]).toEqual([false, 2]);
});

test("audit takes patterns, repeated filters and named days, and keeps projects apart", async () => {
  const w = world();
  const noon = (daysAgo) => new Date(new Date().setUTCHours(12, 0, 0, 0) - daysAgo * 86_400_000).toISOString();
  const calls = [
    [3, "/a", "git", "old"],
    [1, "/a", "git", "get_log"],
    [0, "/b", "git", "get_diff"],
    [0, "/a", "github", "push"],
    [0, "/a", "files", "read"],
  ];
  const lines = calls.map(([daysAgo, project, server, tool]) =>
    JSON.stringify({ time: noon(daysAgo), type: "call", project, server, "gen_ai.tool.name": tool }),
  );
  writeFiles(w.state, { [`audit/${noon(3).replaceAll(":", "")}-1-0.jsonl`]: `${lines.join("\n")}\n` });
  const audit = async (flags) => (await w.cli(`audit --all-projects --json ${flags}`, { env: { TZ: "UTC" } })).json;
  const tools = async (flags) => (await audit(flags)).records.map((record) => record["gen_ai.tool.name"]).join();
  const expected = {
    "--server git": "old,get_log,get_diff",
    "--server git* --since today": "get_diff,push",
    "--tool get_* --tool read": "get_log,get_diff,read",
    "--since yesterday --until yesterday": "get_log",
  };
  expect(await Promise.all(Object.keys(expected).map(tools))).toEqual(Object.values(expected));
  expect((await audit("--summary --server git")).servers).toMatchObject([
    { project: "/a", calls: 2 },
    { project: "/b", calls: 1 },
  ]);
});
