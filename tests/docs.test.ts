import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { parseConfig } from "../src/policy/config/load.js";
import { derivePermissions } from "../src/policy/derive.js";
import { scenarios } from "../src/testing/index.js";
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
  expect([servers.length > 15, servers.flatMap(({ error, warnings }) => error ?? warnings)]).toEqual([true, []]);
  for (const { entry, place } of servers) derivePermissions(entry, { places, place, realPath: (path) => path });
});

test("the manual lists every error code, command and scenario", async () => {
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
  expect(
    missing(
      "docs/testing.md",
      scenarios.map(({ name }) => name),
    ),
  ).toEqual([]);
});
