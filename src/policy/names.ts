/**
 * The names that a model sees: `mcp_<server>_<tool>`, at most 64 characters, unique.
 *
 * A server's names depend on its own tools and on the configured ids, never on another server's tools, so no server
 * can take or change another's name. A plain name belongs to the id with the longest matching prefix. Any other gets
 * `__` (which no plain name holds), four hex digits for the server and four for the tool. One hash of both would let
 * a server search for a tool name that collides with another server's.
 */
import { digestOf } from "../base/digest.js";

const MAX_LENGTH = 64;
const SUFFIX_LENGTH = "__".length + 8;

/** Maps each of one server's tools to its model-facing name. */
export function nameTools(server: string, tools: readonly string[], servers: readonly string[]): Map<string, string> {
  const prefix = prefixOf(server);
  const rivals = servers.filter((id) => id !== server).map(prefixOf);
  const serverTag = uniqueTags([server, ...servers]).get(server);
  const toolTags = uniqueTags(tools);
  const spellings = new Map<string, number>();
  for (const tool of tools) spellings.set(slug(tool), (spellings.get(slug(tool)) ?? 0) + 1);

  return new Map(
    tools.map((tool) => {
      const plain = prefix + slug(tool);
      const ownsIt =
        plain.length <= MAX_LENGTH &&
        (slug(tool) === tool || spellings.get(slug(tool)) === 1) &&
        !rivals.some((rival) => rival.length >= prefix.length && plain.startsWith(rival));
      const stem = plain.slice(0, MAX_LENGTH - SUFFIX_LENGTH).replace(/_$/, "");
      return [tool, ownsIt ? plain : `${stem}__${serverTag}${toolTags.get(tool)}`];
    }),
  );
}

/** The one server that a name can belong to, known without listing any tools. */
export function ownerOf(name: string, servers: readonly string[]): string | undefined {
  const tag = /__([0-9a-f]{4})[0-9a-f]{4}$/.exec(name)?.[1];
  if (tag) return [...uniqueTags(servers)].find(([, candidate]) => candidate === tag)?.[0];
  return servers.filter((id) => name.startsWith(prefixOf(id))).sort((a, b) => slug(b).length - slug(a).length)[0];
}

function prefixOf(server: string): string {
  return `mcp_${slug(server)}_`;
}

function slug(text: string): string {
  return text.match(/[A-Za-z0-9]+/g)?.join("_") ?? "unnamed";
}

function uniqueTags(texts: readonly string[]): Map<string, string> {
  const tags = new Map<string, string>();
  const taken = new Set<number>();
  for (const text of [...new Set(texts)].sort()) {
    let tag = Number.parseInt(digestOf(text).slice(0, 4), 16);
    while (taken.has(tag)) tag = (tag + 1) % 0x10000;
    taken.add(tag);
    tags.set(text, tag.toString(16).padStart(4, "0"));
  }
  return tags;
}
