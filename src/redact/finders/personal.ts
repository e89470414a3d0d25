/** The opt-in pass for personal data. */
import { createRequire } from "node:module";
import { GateError } from "../../base/errors.js";
import type { Finder, Range } from "../ranges.js";

/** The package's root loads a cloud client, and its other patterns match ports, versions and ordinary words. */
const PATTERNS_MODULE = "redact-pii/lib/built-ins/simple-regexp-patterns.js";
const CHOSEN = ["emailAddress", "creditCardNumber", "usSocialSecurityNumber", "phoneNumber", "streetAddress"] as const;

/** The patterns are quadratic, so they see short pieces that overlap. */
const PIECE = 256;
const STEP = 160;

export function loadPersonalDataFinder(): Finder {
  const all = loadPatterns();
  const patterns = CHOSEN.map((name) => all[name] as RegExp);
  return (text) => {
    const ranges: Range[] = [];
    for (let offset = 0; offset < text.length; offset += STEP) {
      const piece = text.slice(offset, offset + PIECE);
      for (const { 0: found, index } of patterns.flatMap((pattern) => [...piece.matchAll(pattern)])) {
        const range: Range = [offset + index, offset + index + found.length];
        if (standsAlone(text, range) && isPersonal(found)) ranges.push(range);
      }
    }
    return ranges;
  };
}

function loadPatterns(): Record<string, RegExp> {
  try {
    return createRequire(import.meta.url)(PATTERNS_MODULE);
  } catch {
    const cause = '"redact.pii" needs the redact-pii package, which is not installed.';
    throw new GateError("config_invalid", cause, "Install it beside soba-gate: npm install redact-pii");
  }
}

/** Digits inside a hash, a UUID or a decimal are not a phone number. */
function standsAlone(text: string, [start, end]: Range): boolean {
  return !/[\w-]|^\.$/.test(text.charAt(start - 1)) && !/^(?:\w|[.-]\w)/.test(text.slice(end, end + 2));
}

/** Nor is a timestamp or a byte count, and `package@1.2.3` is not an address. */
function isPersonal(found: string): boolean {
  return found.includes("@") ? /\.[a-z]{2,}$/i.test(found) : !/^\d{1,14}$|^\d+[A-Z0-9]{7}$/.test(found);
}
