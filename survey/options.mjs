import { parseArgs } from "node:util";
import apis from "./servers/apis.mjs";
import browsers from "./servers/browsers.mjs";
import build from "./servers/build.mjs";
import databases from "./servers/databases.mjs";
import files from "./servers/files.mjs";
import git from "./servers/git.mjs";

const ROWS = [...files, ...git, ...databases, ...browsers, ...build, ...apis];
const BACKENDS = ["bubblewrap", "landlock"];

/** The rows and back ends that a command line asks for. A mistake ends the script. */
export function choose(args) {
  try {
    const { values, positionals } = parseArgs({
      args,
      allowPositionals: true,
      options: { quick: { type: "boolean" }, backend: { type: "string", multiple: true } },
    });
    const names = ROWS.map(({ name }) => name);
    assertKnown("server", positionals, names);
    assertKnown("back end", values.backend ?? [], BACKENDS);
    const everything = positionals.length === 0 && !values.quick;
    return {
      rows: ROWS.filter(({ name, quick }) => everything || positionals.includes(name) || (values.quick && quick)),
      backends: values.backend ?? BACKENDS,
      everything,
    };
  } catch (error) {
    console.error(`${error.message}\nUsage: npm run survey -- [names…] [--quick] [--backend NAME]`);
    process.exit(2);
  }
}

function assertKnown(kind, given, known) {
  const unknown = given.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`There is no ${kind} "${unknown}". Choose from: ${known.join(", ")}.`);
}
