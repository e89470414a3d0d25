/** The versions of a tool that mise and asdf would try, best first. A file that cannot be read names none. */

import { join } from "node:path";
import { parse as parseJson } from "jsonc-parser";
import { parse } from "smol-toml";
import { realDisk, upwards } from "../../base/disk.js";
import { readText } from "../../base/text-file.js";
import { isRecord } from "../../base/values.js";
import type { Search } from "../../gate/approval/program.js";

const OTHER_NAMES: Readonly<Record<string, string>> = { nodejs: "node", golang: "go" };
/** Within one directory, the first wins. */
const MISE_FILES = [
  ".mise",
  "mise",
  "mise/config",
  ".mise/config",
  ".config/mise",
  ".config/mise/mise",
  ".config/mise/config",
];

export function asdfVersions(plugin: string, { cwd, places, env }: Search): string[] {
  const file = env.ASDF_TOOL_VERSIONS_FILENAME || env.ASDF_DEFAULT_TOOL_VERSIONS_FILENAME || ".tool-versions";
  const legacy = /^\s*legacy_version_file\s*=\s*yes/m.test(
    textOf(env.ASDF_CONFIG_FILE || join(places.home, ".asdfrc")),
  );
  const tool = toolNamed(plugin);
  return [
    ...wordsOf(env[variableFor("ASDF", plugin)]),
    ...[...upwards(cwd), places.home].flatMap((directory) => [
      ...versionsIn(toolVersions(join(directory, file)), tool),
      ...(legacy ? idiomatic(directory, tool) : []),
    ]),
  ];
}

export function miseVersions({ cwd, places, env }: Search): (tool: string) => string[] {
  const global = env.MISE_CONFIG_DIR || join(env.XDG_CONFIG_HOME || join(places.home, ".config"), "mise");
  const early = upwards(cwd).flatMap((each) => [join(each, ".miserc.toml"), join(each, ".config/miserc.toml")]);
  const chosen = env.MISE_ENV ?? [...early, join(global, "miserc.toml")].map((file) => tomlOf(file).env).find(Boolean);
  const profiles = (String(chosen ?? "").match(/[\w-]+/g) ?? []).reverse();
  const endings = [...profiles.flatMap((name) => [`.${name}.local`, `.${name}`]), ".local", ""];
  const variants = (stems: string[]): string[] =>
    endings.flatMap((ending) => stems.map((stem) => `${stem}${ending}.toml`));
  const fragments = (directory: string): string[] =>
    realDisk
      .list(join(directory, "conf.d"))
      .filter((name) => name.endsWith(".toml"))
      .sort()
      .reverse()
      .map((name) => join(directory, "conf.d", name));
  const levels = [
    ...upwards(cwd).map((directory) => ({
      directory,
      files: [
        ...variants(MISE_FILES.map((stem) => join(directory, stem))),
        ...fragments(join(directory, ".config/mise")),
      ],
    })),
    {
      directory: places.home,
      files: [
        env.MISE_GLOBAL_CONFIG_FILE ?? [],
        ...[global, "/etc/mise"].map((each) => [...variants([join(each, "config")]), ...fragments(each)]),
      ].flat(),
    },
  ].map(({ directory, files }) => ({
    directory,
    configs: [...files.map(tomlOf), { tools: toolVersions(join(directory, ".tool-versions")) }],
  }));
  const configs = levels.flatMap((level) => level.configs);
  const withIdiomatic = [
    ...wordsOf(env.MISE_IDIOMATIC_VERSION_FILE_ENABLE_TOOLS?.replaceAll(",", " ")),
    ...configs.flatMap((config) => at(config, "settings", "idiomatic_version_file_enable_tools") ?? []),
  ];
  const unaliased = (tool: string, version: string): string =>
    String(
      configs.flatMap((config) =>
        ["tool_alias", "alias"].flatMap((key) => at(config, key, tool, "versions", version) ?? []),
      )[0] ?? version,
    );
  return (tool) =>
    [
      ...wordsOf(env[variableFor("MISE", tool)]),
      ...levels.flatMap(({ directory, configs: here }) => [
        ...here.flatMap(({ tools }) => versionsIn(tools, tool)),
        ...(withIdiomatic.includes(tool) ? idiomatic(directory, tool) : []),
      ]),
    ].map((version) => unaliased(tool, version));
}

export function textOf(file: string): string {
  try {
    return readText(file) ?? "";
  } catch {
    return "";
  }
}

/** A version is a word, a table with options, or a list of either. */
function versionsIn(tools: unknown, tool: string): string[] {
  return Object.entries(isRecord(tools) ? tools : {})
    .flatMap(([name, value]) => (toolNamed(name) === tool ? value : []))
    .map((value) => String(isRecord(value) ? (value.version ?? value.prefix ?? `ref:${value.ref}`) : value));
}

/** mise names the directory of `npm:@a/b` `npm-a-b`. */
function toolNamed(written: string): string {
  const name = written.replace(/^core:/, "").replace(/\W+/g, "-");
  return Object.hasOwn(OTHER_NAMES, name) ? (OTHER_NAMES[name] as string) : name;
}

function toolVersions(file: string): Record<string, string[]> {
  return Object.fromEntries(
    textOf(file)
      .split("\n")
      .map(wordsOf)
      .map(([tool = "", ...versions]) => [tool, versions]),
  );
}

function idiomatic(directory: string, tool: string): string[] {
  const files = [...(tool === "node" ? [".nvmrc"] : []), `.${tool}-version`];
  return [...files.flatMap((name) => wordsOf(textOf(join(directory, name)))), ...devEngine(directory, tool)];
}

function devEngine(directory: string, tool: string): string[] {
  const engines = at(parseJson(textOf(join(directory, "package.json"))), "devEngines");
  return Object.values(isRecord(engines) ? engines : {})
    .flat()
    .flatMap((engine) => (at(engine, "name") === tool ? String(at(engine, "version")) : []));
}

function variableFor(manager: string, tool: string): string {
  return `${manager}_${tool.toUpperCase().replaceAll("-", "_")}_VERSION`;
}

function wordsOf(text = ""): string[] {
  return text.replace(/#.*/g, "").match(/\S+/g) ?? [];
}

function at(value: unknown, ...keys: string[]): unknown {
  return keys.reduce((inner, key) => (isRecord(inner) && Object.hasOwn(inner, key) ? inner[key] : undefined), value);
}

function tomlOf(file: string): Record<string, unknown> {
  try {
    return realDisk.kind(file) ? parse(textOf(file).trim()) : {};
  } catch {
    return {};
  }
}
