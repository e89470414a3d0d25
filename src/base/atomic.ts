import { randomBytes } from "node:crypto";
import { closeSync, fchmodSync, fchownSync, fsyncSync, openSync, renameSync, rmSync, writeFileSync } from "node:fs";

interface Replacing {
  /** Root gives the new file to this owner. Nobody else can. */
  readonly owner?: { readonly uid: number; readonly gid: number };
  /** Runs when all the slow steps are done, and throws to leave the file as it is. */
  lastCheck?(): void;
}

/** How the name of a file ends that a kill has left half way. */
export const TEMPORARY = /\.[0-9a-f]{12}\.tmp$/;

/** Replaces a file in one step: a reader, or a crash, finds the old text or the new one, whole. */
export function writeAtomically(path: string, text: string | Buffer, mode = 0o600, replacing: Replacing = {}): void {
  const { owner, lastCheck } = replacing;
  const temporary = `${path}.${randomBytes(6).toString("hex")}.tmp`;
  const descriptor = openSync(temporary, "wx", mode);
  try {
    if (owner && process.getuid?.() === 0) fchownSync(descriptor, owner.uid, owner.gid);
    fchmodSync(descriptor, mode);
    writeFileSync(descriptor, text);
    fsyncSync(descriptor);
    lastCheck?.();
    renameSync(temporary, path);
  } catch (error) {
    rmSync(temporary, { force: true });
    throw error;
  } finally {
    closeSync(descriptor);
  }
}
