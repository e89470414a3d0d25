/** A ceiling's patterns for packages and images. Deny matches the name or the source. Allow matches the source, if there is one. */
import { fitsGlob } from "./calls.js";
import { DOCKER_HUB } from "./container/reference.js";

/** With a `source`, the name is only what the command line calls it: any code can be fetched under any name. */
export interface RequestedPackage {
  readonly name?: string;
  /** A URL, or one of npm's short forms such as `github:acme/files`. */
  readonly source?: string;
}

export function allowsPackage(pattern: string, { name = "", source }: RequestedPackage): boolean {
  const lowered = pattern.toLowerCase();
  if (source === undefined) return fitsGlob(lowered, name.toLowerCase());
  if (pattern === "*") return true;
  // The two halves are matched apart, so that a `*` which stands for part of a host cannot match a path.
  const wanted = splitAtPath(lowered);
  const actual = splitAtPath(normalized(source).toLowerCase());
  const namesAPlace = /^[^*]*[:/]/.test(lowered) && !lowered.startsWith("@");
  const anyPath = wanted.path === "" && wanted.origin.endsWith("*");
  return namesAPlace && fitsGlob(wanted.origin, actual.origin) && (anyPath || fitsGlob(wanted.path, actual.path));
}

export function deniesPackage(pattern: string, { name, source }: RequestedPackage): boolean {
  const onHub = name?.startsWith(`${DOCKER_HUB}/`) ? name.slice(DOCKER_HUB.length + 1) : undefined;
  const readings = [name, onHub, onHub?.replace(/^library\//, ""), source, source && normalized(source)];
  return readings.some((reading) => reading && fitsGlob(folded(pattern), folded(reading)));
}

/** As it is fetched: with no login, and with its `..` resolved. */
function normalized(source: string): string {
  const [, git = "", url = ""] = /^(git\+)?(https?:\/\/.*)$/is.exec(source) ?? [];
  if (!URL.canParse(url)) return source;
  const { origin, pathname, search, hash } = new URL(url);
  return git + origin + pathname + search + hash;
}

function splitAtPath(text: string): { origin: string; path: string } {
  const origin = /^[^/]*:\/\/[^/]*/.exec(text)?.[0] ?? "";
  return { origin, path: text.slice(origin.length) };
}

/** A Python index takes "-", "_" and "." for the same. npm does not, so only deny patterns treat them as equal. */
function folded(text: string): string {
  return text.toLowerCase().replace(/[-_.]+/g, "-");
}
