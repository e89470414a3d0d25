/** Pins as 0.1.0 stored them. They have only instructions and tools; the rest is pinned at first sight. */

import { digestOf } from "../base/digest.js";
import type { Listing } from "../policy/pins.js";
import { digestPair } from "../policy/pins.js";
import type { Sanitizer } from "../redact/sanitizer.js";

/** 0.1.0 told servers that it could show forms, and nothing else. */
export function migrateListing(stored: Listing): Listing {
  return stored.declared ? stored : { ...stored, declared: ["form"] };
}

/** 0.1.0 masked even a password such as "postgres" in names and text, and kept no digests. */
export function migratePins(
  pinned: Listing,
  sent: Listing,
  sanitizer: Pick<Sanitizer, "everyKnown" | "canShow">,
): Listing {
  if (pinned.digests) return pinned;
  const digests: string[] = [];
  const sentAs = new Map(sent.tools.map((tool) => [digestOf(sanitizer.everyKnown(tool)), tool]));
  const tools = pinned.tools.map((pin) => {
    const tool = sentAs.get(digestOf(pin));
    if (!tool || digestOf(tool) === digestOf(pin) || !sanitizer.canShow(tool.name)) return pin;
    digests.push(digestPair({ ...pin, name: tool.name }, tool));
    return { ...pin, name: tool.name };
  });
  const { instructions } = sent;
  if (instructions !== pinned.instructions && sanitizer.everyKnown(instructions) === pinned.instructions)
    digests.push(digestPair(pinned.instructions, instructions));
  return digests.length > 0 ? { ...pinned, tools, digests } : pinned;
}
