import { readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

/** Each folder here is named after a release's commit. */
export const RELEASES = readdirSync(here("."), { withFileTypes: true })
  .filter((entry) => entry.isDirectory())
  .map(({ name }) => name);

export const recordOf = (release, name) => JSON.parse(readFileSync(here(`${release}/${name}.json`), "utf8"));
