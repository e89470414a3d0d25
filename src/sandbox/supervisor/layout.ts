/** What the supervisor is told at its start. */
import type { Mount } from "../plan.js";
import type { Findings, Subject } from "../project/rules.js";
import { type Access, GRANTED, NONE, OWN, READ, type Region } from "./view.js";

/** How a back end has arranged a plan. Paths are as in `Region`, unless they say otherwise. */
export interface Layout {
  readonly regions: readonly Region[];
  /** Whether mounts stand behind the regions. If so, the kernel refuses any change to the user's files. */
  readonly hasMounts: boolean;
  /** Whether nothing but the supervisor keeps a secret from being opened. */
  readonly opensFiles: boolean;
  /** For an image: where it shows each of the user's folders. */
  readonly moved?: readonly (readonly [inside: string, real: string])[];
  /** Files that the supervisor serves from memory: some hold a registry's credentials. */
  readonly texts: readonly (readonly [path: string, content: string])[];
  readonly home: string;
  readonly sharedMemory: string;
  /** The temporary directories that have no size of their own, as text. */
  readonly scratch: readonly string[];
  readonly scratchMb: number;
  readonly unixSockets: boolean;
}

/** A server has this, and an install, which sees none of the user's files, has not. */
export interface Monitoring {
  readonly subject: Subject;
  readonly findings: Findings;
  /** Whether to see, at some cost, what it looks for and cannot read. */
  readonly watchesReads: boolean;
  readonly undoDirectory: string;
}

export interface Briefing {
  readonly layout: Layout;
  readonly monitoring: Monitoring | undefined;
  /** The run's own directory, which is removed at the end. */
  readonly directory: string;
}

/** The descriptors that the supervisor inherits. */
export const [KOFFI_FD, LINE_FD, BRIEFING_FD] = [5, 7, 8] as const;

/** Undefined for what only adds a name. */
export function accessOf(mount: Mount): Access | undefined {
  switch (mount.kind) {
    case "system":
    case "read":
      return READ;
    case "write":
      return mount.isUsers ? GRANTED : OWN;
    case "scratch":
      return OWN;
    case "hidden-directory":
    case "hidden-file":
      return NONE;
    case "link":
    case "text":
      return undefined;
  }
}
