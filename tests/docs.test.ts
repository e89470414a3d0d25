import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { parseConfig } from "../src/policy/config/load.js";
import { derivePermissions } from "../src/policy/derive.js";
import { blocksOf, PAGES, read } from "./support/manual.js";
import { REPOSITORY, world } from "./support/world.js";

const anchorsOf = (text) =>
  [...text.matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

test("every link in the manual leads somewhere", () => {
  const links = PAGES.flatMap((page) =>
    [...read(page).matchAll(/\]\(([^)#]*)(?:#([^)]+))?\)/g)].map(([, path, anchor]) => ({ page, path, anchor })),
  );
  const broken = links.filter(({ page, path, anchor }) => {
    const target = join(REPOSITORY, path ? join(dirname(page), path) : page);
    return !existsSync(target) || (anchor && !anchorsOf(readFileSync(target, "utf8")).includes(anchor));
  });
  expect([links.length > 50, broken]).toEqual([true, []]);
});

test("every config in the manual loads with no warning, within its ceiling", () => {
  const servers = PAGES.flatMap((page) => blocksOf(page, "jsonc?")).flatMap(
    (text) => parseConfig("example", text).servers,
  );
  const places = { projectRoot: "/home/u/project", home: "/home/u", stateRoot: "/state" };
  expect([servers.length > 8, servers.flatMap(({ error, warnings }) => error ?? warnings)]).toEqual([true, []]);
  for (const { entry, place } of servers) derivePermissions(entry, { places, place, realPath: (path) => path });
});

test("the manual lists every error code and command", async () => {
  const codes = read("src/base/errors.ts").match(/(?<=^ {2})\w+(?=: \d,)/gm);
  const commands = (await world().cli("--help")).stdout.split("Set up:")[1].match(/(?<=^ {2})(?!help)[a-z]+/gm);
  const missing = (page, words) => words.filter((word) => !read(page).includes(word));
  expect(
    missing(
      "docs/troubleshooting.md",
      codes.map((code) => `\`${code}\``),
    ),
  ).toEqual([]);
  expect(
    missing(
      "docs/cli.md",
      commands.map((command) => `\`${command}`),
    ),
  ).toEqual([]);
});

test("every command has examples, and its help fits 80 columns", async () => {
  const w = world();
  const help = (await w.cli("--help")).stdout;
  const commands = help.split("Set up:")[1].match(/(?<=^ {2})(?!help)[a-z]+/gm);
  for (const command of commands) {
    const { stdout } = await w.cli(`${command} --help`);
    expect(stdout).toContain(`Examples:\n  $ soba-gate ${command}`);
    expect(stdout.split("\n").filter((line) => line.length > 80)).toEqual([]);
  }
});

test("the terminal shows and reads local times", async () => {
  const w = world();
  await w.approved();
  const env = { TZ: "Asia/Kolkata" };
  const [{ time }] = w.records().filter(({ type }) => type === "approve");
  const [day, clock] = new Date(time).toLocaleString("sv", { timeZone: env.TZ }).split(" ");
  expect((await w.cli(`audit --since ${day}T${clock}`, { env })).stdout).toContain(`${day}\n${clock}  s  approved`);
});
