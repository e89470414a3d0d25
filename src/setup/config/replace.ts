/** Writes a file that belongs to the user, and that another program may be writing too. */
import {
  closeSync,
  fstatSync,
  fsyncSync,
  ftruncateSync,
  mkdirSync,
  openSync,
  readFileSync,
  realpathSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { writeAtomically } from "../../base/atomic.js";
import { errnoOf, GateError, messageOf } from "../../base/errors.js";

const CURES: Readonly<Record<string, string>> = {
  ENOSPC: "Its disk is full. Free some space, and run the command again.",
  EDQUOT: "Your disk quota is used up. Free some space, and run the command again.",
  EROFS: "Its disk is mounted read-only. Mount it writable, and run the command again.",
};

export class ChangedMeanwhile extends GateError {
  constructor(file: string) {
    super(
      "config_invalid",
      `${file} changed meanwhile, and was left as it is.`,
      "Close the agent that owns it, and run the command again.",
    );
  }
}

/** In one step, through a link, and with its mode and owner, unless it no longer holds `original`. */
export function replaceText(file: string, original: string | undefined, text: string): void {
  const refuseIfChanged = (): void => {
    const now = statSync(file, { throwIfNoEntry: false }) && readFileSync(file, "utf8");
    if (now !== original) throw new ChangedMeanwhile(file);
  };
  try {
    mkdirSync(dirname(file), { recursive: true });
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats) writeAtomically(file, text, 0o644, { lastCheck: refuseIfChanged });
    else if (stats.nlink > 1) writeInPlace(file, text, refuseIfChanged);
    else writeAtomically(realpathSync(file), text, stats.mode & 0o777, { owner: stats, lastCheck: refuseIfChanged });
  } catch (error) {
    if (error instanceof GateError) throw error;
    const hint = CURES[errnoOf(error) ?? ""] ?? "Check its permissions.";
    throw new GateError("config_invalid", `Cannot write ${file}: ${messageOf(error)}`, hint);
  }
}

/** A new file would leave the old text, tokens and all, under a hard link's other name. */
function writeInPlace(file: string, text: string, lastCheck: () => void): void {
  const descriptor = openSync(file, "r+");
  try {
    const bytes = Buffer.from(text);
    // Spaces cover the old end, so that the file is valid also before it is cut.
    const padding = Buffer.alloc(Math.max(0, fstatSync(descriptor).size - bytes.length), " ");
    lastCheck();
    writeFileSync(descriptor, Buffer.concat([bytes, padding]));
    ftruncateSync(descriptor, bytes.length);
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}
