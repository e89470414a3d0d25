import { execFile } from "node:child_process";
import { statfsSync, watch, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { buildSync } from "esbuild";
import { expect, onTestFinished, test, vi } from "vitest";
import { FileWatch } from "../../src/base/file-watch.js";
import { scratch } from "../support/scratch.js";
import { REPOSITORY } from "../support/world.js";

vi.mock("node:fs", async (original) => {
  const fs = await original();
  return { ...fs, watch: vi.fn(fs.watch), statfsSync: vi.fn(fs.statfsSync) };
});

test.each([
  ["NFS, whose other writers raise no event", 0x6969, true],
  ["ext4", 0xef53, false],
])("whether it looks unprompted on %s", (_, type, looks) => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  statfsSync.mockReturnValue({ type });
  onTestFinished(() => statfsSync.mockReset());
  const look = vi.fn();
  const path = join(scratch(), "file");
  const watching = new FileWatch(() => [path], look);
  vi.advanceTimersByTime(5_000);
  watching.close();
  expect(look.mock.calls.length > 1).toBe(looks);
});

test("with no watch to spare, it looks again and again", async () => {
  watch.mockImplementation(() => {
    throw Object.assign(new Error("no instance left"), { code: "EMFILE" });
  });
  const look = vi.fn();
  const path = join(scratch(), "file");
  const watching = new FileWatch(() => [path], look);
  onTestFinished(() => watching.close());
  await vi.waitFor(() => expect(look.mock.calls.length).toBeGreaterThan(1), 20_000);
});

test.each([
  ["Node", process.execPath],
  ["Bun", process.env.TEST_BUN],
  ["SOBA's Bun", process.env.TEST_SOBA_BUN],
])("under %s, each replacement of a file is seen, also once its folder has been made anew", async (_, runtime) => {
  const folder = scratch();
  const contents = `
    import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
    import { FileWatch } from "./src/base/file-watch.ts";
    let seen;
    const look = () => { try { seen = readFileSync("a/b/file", "utf8"); } catch { seen = "gone"; } };
    const watches = [0, 1].map(() => new FileWatch(() => [process.cwd() + "/a/b/file"], look));
    for (const text of ["1", "2", "3", "gone", "4", "5"]) {
      if (text === "gone") rmSync("a", { recursive: true });
      else {
        mkdirSync("a/b", { recursive: true });
        writeFileSync("a/b/file.1.tmp", text);
        renameSync("a/b/file.1.tmp", "a/b/file");
      }
      while (seen !== text) await new Promise((resolve) => setTimeout(resolve, 20));
      if (text === "2") watches[0].close();
      console.log(seen);
    }`;
  const options = { bundle: true, format: "esm", platform: "node", write: false };
  writeFileSync(
    join(folder, "main.mjs"),
    buildSync({ ...options, stdin: { contents, resolveDir: REPOSITORY } }).outputFiles[0].text,
  );
  const { stdout } = await promisify(execFile)(runtime, ["main.mjs"], { cwd: folder, timeout: 30_000 });
  expect(stdout.trim().split("\n")).toEqual(["1", "2", "3", "gone", "4", "5"]);
});
