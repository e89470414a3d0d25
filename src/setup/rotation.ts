/** An original holds its tokens as they were on the day of `protect`. This puts in those that have replaced them. */

import { attempt } from "../base/errors.js";
import { credentialRanges } from "../redact/credentials.js";
import { isGuessable } from "../redact/words.js";
import { bindingsOf } from "./entries/bindings.js";
import { gateLineOf } from "./entries/gate-line.js";
import { type Original, rootOf } from "./entries/originals.js";
import type { Undo } from "./entries/rewrite.js";
import type { Gateways } from "./gateways.js";
import { hostsNamed } from "./hosts/table.js";
import { convert } from "./import/convert.js";
import type { Fields } from "./import/foreign.js";

/** `projectRoot` is where the entry's project is now. */
export async function withCurrentTokens(
  undo: Undo,
  original: Original,
  gateways: Gateways,
  projectRoot = rootOf(original),
): Promise<Undo> {
  const [command, ...args] = original.line;
  const user = gateLineOf({ command, args })?.user === true;
  const isInPlace = !user && projectRoot === rootOf(original);
  const { fleet, secrets } = await gateways.open({
    projectRoot,
    user,
    configFile: isInPlace ? original.configFile : undefined,
  });
  const around = { projectRoot, host: hostsNamed([original.host])[0], isSet: () => true };
  const then = attempt(() => convert({ name: original.name, fields: undo.original }, around).launch);
  const ours = original.entry ?? (fleet.has(original.id) ? fleet.get(original.id).config.entry : undefined);

  let current = undo;
  for (const [name, old] of bindingsOf(ours, then)) {
    const now = (await secrets.get(name))?.reveal();
    if (now !== undefined && now !== old) current = replaced(current, old, now);
  }
  return current;
}

/** A weak token, such as `postgres`, may also be a word of the command line, so it counts only where one is recognised. */
function replaced(undo: Undo, old: string, now: string): Undo {
  const swap = (key: string, value: unknown): unknown => {
    if (typeof value !== "string") return value;
    if (!isGuessable(old)) return value.split(old).join(now);
    const ranges = credentialRanges(value, key).filter((range) => value.slice(...range) === old);
    return ranges.reduceRight((text, [start, end]) => text.slice(0, start) + now + text.slice(end), value);
  };
  const original: Fields = JSON.parse(JSON.stringify(undo.original), swap);
  // Where the old text no longer reads as these values, it is not used.
  return { ...undo, original, before: undo.before.split(old).join(JSON.stringify(now).slice(1, -1)) };
}
