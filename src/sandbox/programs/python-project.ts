/** What a Python project or script declares that it needs. Nothing is built or run to find that out. */
import { dirname, join } from "node:path";
import { parse } from "smol-toml";
import * as z from "zod/mini";
import { readText } from "../../config/source.js";
import { unsupported } from "./launchers.js";

const texts = z.optional(z.array(z.string()));
const needs = { dependencies: texts, "requires-python": z.optional(z.string()) };
const uvSchema = z.object({
  sources: z.optional(z.record(z.string(), z.unknown())),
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
  const file = join(directory, "pyproject.toml");
  const { project, tool, "dependency-groups": grouped = {} } = tomlOf(file, readText(file), projectSchema);
  const optional = Object.entries(project?.["optional-dependencies"] ?? {});
  const chosen = new Set(groups);
  for (const group of chosen)
    for (const item of grouped[group] ?? []) if (typeof item !== "string") chosen.add(item["include-group"]);
  return {
    file,
    name: project?.name,
    version: project?.version,
    python: project?.["requires-python"],
    requirements: [
      ...(project?.dependencies ?? []),
      ...optional.flatMap(([name, each]) => (extras === "all" || extras.includes(name) ? each : [])),
      ...[...chosen].flatMap((group) => grouped[group] ?? []).filter((item) => typeof item === "string"),
      ...((chosen.has("dev") && tool?.uv?.["dev-dependencies"]) || []),
    ],
    constraints: [...(tool?.uv?.["constraint-dependencies"] ?? []), ...lockedIn(join(directory, "uv.lock"))],
    scripts: project?.scripts ?? {},
    needsUv: choosesSources(tool?.uv) || project?.dynamic?.includes("dependencies") === true,
  };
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
  const text = readText(file);
  if (text === undefined) throw unsupported(`${file} does not exist.`, 'Correct its path in "args".');
  return withoutComments(text);
}

/** The version in the `.python-version` beside a file. */
export function pinnedPythonBeside(file: string): string | undefined {
  return withoutComments(readText(join(dirname(file), ".python-version")) ?? "")[0];
}

function withoutComments(text: string): string[] {
  return text.split("\n").flatMap((line) => line.replace(/(^|\s)#.*/s, "").trim() || []);
}

/** Only versions are taken from uv's lock, and not where it says that they come from. */
function lockedIn(file: string): string[] {
  const { package: all = [] } = tomlOf(file, readText(file, LARGEST_SOURCE_BYTES), lockSchema);
  // A package that is locked at several versions has one for each Python or platform.
  const single = all.filter(
    (one) => one.source.registry && !all.some((other) => other !== one && other.name === one.name),
  );
  return single.map(({ name, version }) => `${name}==${version}`);
}

function choosesSources(uv: z.infer<typeof uvSchema> = {}): boolean {
  return Boolean(Object.keys(uv.sources ?? {}).length || uv.index || uv["index-url"] || uv["extra-index-url"]);
}

function tomlOf<T>(file: string, text: string | undefined, schema: z.ZodMiniType<T>): T {
  try {
    return z.parse(schema, parse((text ?? "").replace(/^\ufeff/, "")));
  } catch {
    throw unsupported(`What ${file} says of its dependencies cannot be read.`, "Correct it: uv sync names the fault.");
  }
}
