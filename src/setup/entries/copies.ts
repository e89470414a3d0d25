/** The copies of a host's file that hosts, editors and a killed run leave behind, and the moved tokens in them. */

import { rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { TEMPORARY } from "../../base/atomic.js";
import { realDisk, realPath } from "../../base/disk.js";
import { attempt } from "../../base/errors.js";
import { readText } from "../../base/text-file.js";
import type { Secret } from "../../redact/secret.js";
import { isGuessable } from "../../redact/words.js";
import { replaceText } from "../config/replace.js";
import type { Folders, KnownHost } from "../hosts/table.js";
import { LARGEST_FILE_BYTES } from "../import/foreign.js";

export interface Lingering {
  readonly file: string;
  /** Whether it is only a copy. In a file that a host reads, a token may still be in use. */
  readonly isCopy: boolean;
  readonly tokens: readonly (readonly [name: string, Secret])[];
}

const IN_ITS_PLACE = "moved-to-the-keychain";

export function lingeringIn(
  files: ReadonlyMap<string, KnownHost>,
  tokens: readonly (readonly [string, Secret])[],
  folders: Folders,
): Lingering[] {
  const telling = tokens.filter(([, secret]) => !isGuessable(secret.reveal()));
  if (telling.length === 0) return [];
  const inUse = [...files.keys()].map(realPath);
  const copies = [...files].flatMap(([file, host]) => copiesOf(file, host.backups?.(folders)));
  return [...new Set([...inUse, ...copies])].flatMap((file) => {
    const text = attempt(() => readText(file, LARGEST_FILE_BYTES)) ?? "";
    const held = telling.filter(([, secret]) => spellingsOf(secret).some((spelling) => text.includes(spelling)));
    return held.length > 0 ? { file, isCopy: !inUse.includes(file), tokens: held } : [];
  });
}

/** A backup stays one, with all but the tokens. */
export function clean({ file, tokens }: Lingering): void {
  const text = readText(file, LARGEST_FILE_BYTES) ?? "";
  const spellings = tokens.flatMap(([, secret]) => spellingsOf(secret));
  if (TEMPORARY.test(file)) rmSync(file, { force: true });
  else
    replaceText(
      file,
      text,
      spellings.reduce((rest, spelling) => rest.replaceAll(spelling, IN_ITS_PLACE), text),
    );
}

/** A link is no copy, and could lead anywhere. `opencode.jsonc` is none of `opencode.json`. */
function copiesOf(file: string, backups: string | undefined): string[] {
  const places = [file, realPath(file), ...(backups ? [join(backups, basename(file))] : [])];
  return places.flatMap((place) =>
    realDisk
      .list(dirname(place))
      .filter((name) => name.startsWith(basename(place)) && /^\W/.test(name.slice(basename(place).length)))
      .map((name) => join(realPath(dirname(place)), name))
      .filter((copy) => realDisk.kind(copy) === "file"),
  );
}

function spellingsOf(secret: Secret): string[] {
  return [JSON.stringify(secret.reveal()).slice(1, -1), secret.reveal()];
}
