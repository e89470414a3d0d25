/** What a Python project or script declares that it needs. Nothing is built or run to find that out. */

import { dirname, join } from "node:path";
import { parse } from "smol-toml";
import * as z from "zod/mini";
import { realDisk, upwards } from "../../base/disk.js";
import { readText } from "../../base/text-file.js";
import { fitsGlob } from "../../policy/calls.js";
import { registrySpec, unsupported } from "./launchers.js";

const texts = z.optional(z.array(z.string()));
const needs = { dependencies: texts, "requires-python": z.optional(z.string()) };
const uvSchema = z.object({
  sources: z.optional(z.record(z.string(), z.unknown())),
  workspace: z.optional(z.object({ members: texts, exclude: texts })),
  "dev-dependencies": texts,
  "constraint-dependencies": texts,
  index: z.optional(z.unknown()),
  "index-url": z.optional(z.unknown()),
  "extra-index-url": z.optional(z.unknown()),
});
const tool = z.optional(z.object({ uv: z.optional(uvSchema) }));
const scriptSchema = z.object({ ...needs, tool });
const projectSchema = z.object({
  project: z.optional(
    z.object({
      ...needs,
      name: z.string().check(z.regex(/^[\w.-]+$/)),
      version: z.optional(z.string()),
      dynamic: texts,
      scripts: z.optional(z.record(z.string(), z.string())),
      "optional-dependencies": z.optional(z.record(z.string(), z.array(z.string()))),
    }),
  ),
  "dependency-groups": z.optional(
    z.record(z.string(), z.array(z.union([z.string(), z.object({ "include-group": z.string() })]))),
  ),
  tool,
});
const lockSchema = z.object({
  package: z.optional(
    z.array(
      z.object({
        name: z.string(),
        version: z.optional(z.string()),
        source: z.object({ registry: z.optional(z.string()) }),
      }),
    ),
  ),
});

export interface Declared {
  readonly file: string;
  readonly name?: string | undefined;
  readonly version?: string | undefined;
  readonly python?: string | undefined;
  readonly requirements: readonly string[];
  readonly constraints: readonly string[];
  /** Commands, each as `module:function`. */
  readonly scripts: Readonly<Record<string, string>>;
  /** Whether `requirements` by name, from the user's own index, would be other packages than the project means. */
  readonly needsUv: boolean;
}

export interface Selection {
  readonly extras: readonly string[] | "all";
  readonly groups: readonly string[];
}

const LARGEST_SOURCE_BYTES = 32 * 1024 * 1024;

export function plainName(name: string): string {
  return name.toLowerCase().replace(/[-_.]+/g, "-");
}

export function projectIn(directory: string, { extras, groups }: Selection): Declared {
  const { project, tool, "dependency-groups": grouped = {} } = pyprojectIn(directory);
  const workspace = workspaceOf(directory);
  const chosen = new Set(groups);
  for (const group of chosen)
    for (const item of grouped[group] ?? []) if (typeof item !== "string") chosen.add(item["include-group"]);
  const optional = (names: Selection["extras"]): string[] =>
    Object.entries(project?.["optional-dependencies"] ?? {}).flatMap(([name, each]) =>
      names === "all" || names.includes(name) ? each : [],
    );
  const requirements = new Set([
    ...(project?.dependencies ?? []),
    ...optional(extras),
    ...[...chosen].flatMap((group) => grouped[group] ?? []).filter((item) => typeof item === "string"),
    ...((chosen.has("dev") && tool?.uv?.["dev-dependencies"]) || []),
  ]);
  // A project names itself to mean its own extras. On the index, that name may be a stranger's.
  const isItself = (spec: string): boolean =>
    plainName(registrySpec("uvx", spec)?.name ?? spec) === plainName(project?.name ?? "");
  for (const spec of requirements)
    if (isItself(spec))
      for (const more of optional(registrySpec("uvx", spec)?.extras.match(/[\w.-]+/g) ?? [])) requirements.add(more);
  const settings = [...new Set([directory, workspace])].flatMap((each) => [
    pyprojectIn(each).tool?.uv,
    tomlIn(join(each, "uv.toml"), uvSchema),
  ]);
  return {
    file: join(directory, "pyproject.toml"),
    name: project?.name,
    version: project?.version,
    python: project?.["requires-python"],
    requirements: [...requirements].filter((spec) => !isItself(spec)),
    constraints: [
      ...settings.flatMap((uv) => uv?.["constraint-dependencies"] ?? []),
      ...lockedIn(join(workspace, "uv.lock")),
    ],
    scripts: project?.scripts ?? {},
    needsUv: settings.some((uv) => choosesSources(uv)) || project?.dynamic?.includes("dependencies") === true,
  };
}

/** Where a project's `.venv` and `uv.lock` are. As for uv, only the nearest project above can be its workspace. */
export function workspaceOf(project: string): string {
  const above = upwards(dirname(project)).find((each) => realDisk.kind(join(each, "pyproject.toml")));
  const { members = [], exclude = [] } = (above && pyprojectIn(above).tool?.uv?.workspace) || {};
  const fits = (glob: string): boolean => fitsGlob(join(above ?? "", glob, "."), project);
  return above && members.some(fits) && !exclude.some(fits) ? above : project;
}

/** The `# /// script` block of a file, if it has one. */
export function inlineMetadataOf(file: string): Declared | undefined {
  const block = /^\ufeff?# \/\/\/ script\r?\n((?:#.*\r?\n)*?)# \/\/\/\r?$/m.exec(
    readText(file, LARGEST_SOURCE_BYTES) ?? "",
  );
  if (!block) return undefined;
  const script = tomlOf(file, block[1]?.replace(/^# ?/gm, ""), scriptSchema);
  return {
    file,
    python: script["requires-python"],
    requirements: script.dependencies ?? [],
    constraints: lockedIn(`${file}.lock`),
    scripts: {},
    needsUv: choosesSources(script.tool?.uv),
  };
}

export function requirementsIn(file: string): string[] {
  // The lines of any file that a project's link led to would be sent to the index, as names.
  if (realDisk.kind(file) !== "file")
    throw unsupported(`${file} is missing, or is a link.`, 'Name the file itself in "args".');
  return withoutComments(readText(file) ?? "");
}

export function pinnedPythonIn(directory: string): string | undefined {
  const lines = withoutComments(readText(join(directory, ".python-version")) ?? "");
  // pyenv also writes the names of its environments there.
  return lines.map((line) => /^(?:c?python[@-]?)?(\d+(?:\.\d+)*)$/.exec(line)?.[1]).find(Boolean);
}

function withoutComments(text: string): string[] {
  return text.split("\n").flatMap((line) => line.replace(/(^|\s)#.*/s, "").trim() || []);
}

/** Only versions are taken from uv's lock, and not where it says that they come from. */
function lockedIn(file: string): string[] {
  const { package: all = [] } = tomlIn(file, lockSchema);
  // A package that is locked at several versions has one for each Python or platform.
  const single = all.filter(
    (one) => one.source.registry && !all.some((other) => other !== one && other.name === one.name),
  );
  return single.map(({ name, version }) => `${name}==${version}`);
}

function choosesSources(uv: z.infer<typeof uvSchema> = {}): boolean {
  return Boolean(Object.keys(uv.sources ?? {}).length || uv.index || uv["index-url"] || uv["extra-index-url"]);
}

function pyprojectIn(directory: string): z.infer<typeof projectSchema> {
  return tomlIn(join(directory, "pyproject.toml"), projectSchema);
}

function tomlIn<T>(file: string, schema: z.ZodMiniType<T>): T {
  return tomlOf(file, readText(file, LARGEST_SOURCE_BYTES), schema);
}

function tomlOf<T>(file: string, text: string | undefined, schema: z.ZodMiniType<T>): T {
  try {
    return z.parse(schema, parse((text ?? "").replace(/^\ufeff/, "")));
  } catch {
    throw unsupported(`What ${file} says of its dependencies cannot be read.`, "Correct it: uv sync names the fault.");
  }
}
