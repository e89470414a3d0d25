/**
 * The paths that settings name. A folder is there to be worked in, and a data file to be changed. Any other file, and
 * whatever is code, settings or a certificate, is only read. So is everything, where the entry says "read-only".
 */
import { delimiter, dirname, extname, resolve } from "node:path";
import { unescape as decoded } from "node:querystring";
import { kindBehind, realPath, upwards } from "../../base/disk.js";
import type { Proposal } from "../../gate/approval/proposal.js";
import { expandHome } from "../../policy/config/placeholders.js";
import { isWithin, type Places } from "../../policy/paths.js";
import { type Setting, whereIs } from "./settings.js";
import { type Need, toChangeFile } from "./suggestion.js";

export const DATA_FILE = /\.(db3?|sqlite3?|duckdb|ddb|jsonl|ndjson|log)$/i;
const CHANGED =
  /\b(db|database|sqlite|duckdb|memory|storage|store|state|data|cache|logs?|out|output|downloads?|token)\b/;
const ONLY_READ =
  /^(cp|jar|(class|python|go|node |ld library )?path|(java|python|android) ?home)$|\b(config|conf|settings|ca|cacert|certs?|ssl\w*|tls\w*|key|credentials?|executable|bin|binary|spec|schema|templates?)\b/;
const NAMES_A_PATH = /(path|dir|director(y|ie)|folder|file|root|repo|repository|vault|workspace)s?$/;
const FILE_URL = /^(?:jdbc:)?(file|sqlite3?|duckdb)(?:\+\w+)?:(\/\/(?:localhost(?=\/))?)?([^?]*)/i;
const FILE_PARAMETER = /[?&;\s](?:ssl|tls)\w*(?:cert|key|ca|file)=([^&;\s]+)/gi;

interface Context {
  readonly proposal: Proposal;
  readonly places: Places;
  readonly cwd: string;
}

export function pathNeeds(settings: readonly Setting[], context: Context): Need[] {
  const readOnly =
    context.proposal.entry.trustMode === "safe" ||
    settings.some(({ name, value }) => /\bread ?only\b/.test(name) && !/^(false|0|no|off)$/i.test(value));
  return settings.flatMap((setting) => [
    ...pathsIn(setting, context).flatMap((path) => needOf(path, setting, readOnly, context)),
    ...[...setting.value.matchAll(FILE_PARAMETER)].flatMap(([, file = ""]) =>
      needOf(absolute(decoded(file), context), setting, true, context),
    ),
  ]);
}

function pathsIn({ name, value }: Setting, context: Context): string[] {
  const [, scheme, slashes, inUrl] = FILE_URL.exec(value) ?? [];
  if (scheme && inUrl !== undefined) {
    if (inUrl === "" || inUrl.includes(":memory:")) return [];
    const path = absolute(decoded(inUrl), context);
    // For SQLAlchemy, sqlite:///a.db is relative. For other libraries it is absolute.
    const relative = slashes && scheme !== "file" && /^\/[^/]/.test(inUrl) && !isPlausible(path, context.places);
    return [relative ? absolute(decoded(inUrl.slice(1)), context) : path];
  }
  if (value.includes("://")) return [];
  const whole = absolute(value, context);
  const isList = !kindBehind(whole) && /[,;:]/.test(value);
  const items = isList ? value.replace(/^\[|\]$|"/g, "").split(new RegExp(`\\s*[,;${delimiter}]\\s*`)) : [value];
  const isNamed = (item: string): boolean => DATA_FILE.test(item) || NAMES_A_PATH.test(name);
  // "text/plain" and "owner/repo" have a slash too, so a relative path that is missing takes more than that.
  const isPath = (item: string): boolean =>
    /^(~|\.{1,2})?\/|^(~|\.{1,2})$/.test(item) ||
    (kindBehind(absolute(item, context)) ? item.includes("/") || isNamed(item) : isNamed(item) && /[./]/.test(item));
  return items.filter((item) => item !== "" && isPath(item)).map((item) => absolute(item, context));
}

function needOf(path: string, setting: Setting, readOnly: boolean, { proposal, places }: Context): Need[] {
  const kind = kindBehind(path);
  const why = whereIs(setting);
  const isData = DATA_FILE.test(path) || CHANGED.test(setting.name);
  const onlyRead = readOnly || /[?&]mode=ro\b/.test(setting.value) || (isOnlyRead(setting) && !DATA_FILE.test(path));
  if (!kind && (onlyRead || !isData || !isPlausible(path, places))) return [];
  if (onlyRead || isCode(path, proposal, places) || (kind === "file" && !isChanged(path, setting)))
    return [{ key: "read", value: path, why }];
  if (kind === "directory" || (!kind && !extname(path))) return [{ key: "write", value: path, why }];
  const value = toChangeFile(path, proposal, places);
  return [
    {
      key: "write",
      value,
      why: value === path ? `${why}; a database must be moved to a folder of its own` : `holds the file ${why}`,
    },
  ];
}

/** `--path` is anything, where `PATH` is programs. */
function isOnlyRead({ label, name }: Setting): boolean {
  return ONLY_READ.test(name) && label !== "--path";
}

function isChanged(file: string, { name }: Setting): boolean {
  return DATA_FILE.test(file) || (CHANGED.test(name) && !/\.(pem|crt|key|csv)$/.test(file));
}

/** A folder that holds the server's own program, other than the project. */
function isCode(path: string, { program }: Proposal, { projectRoot }: Places): boolean {
  const real = realPath(path);
  const code = program ? [...program.chain, ...program.mounts, ...(program.request?.project?.mounts ?? [])] : [];
  return real !== projectRoot && code.some((each) => isWithin(real, realPath(each)));
}

/** Whether a missing path could be made, unlike a README's `/path/to/data.db`. */
function isPlausible(path: string, { home }: Places): boolean {
  const existing = upwards(path).find(kindBehind) ?? "/";
  return dirname(existing) !== "/" || (existing !== "/" && (existing === home || existing === dirname(path)));
}

function absolute(written: string, { cwd, places }: Context): string {
  return resolve(cwd, expandHome(written, places.home));
}
