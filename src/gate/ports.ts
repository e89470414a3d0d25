/**
 * All that the core asks of the code outside it, besides `Programs`. That code proposes data, which the core checks,
 * and is given text that has been redacted. Only `install/` sees credentials: those of the user's registries, and
 * the entry with its placeholders filled in, from which it makes the command to run.
 */

import type { Hint } from "../base/hint.js";
import type { Reference } from "../policy/container/reference.js";
import type { GrantItem } from "../policy/permissions.js";
import type { Mount, Plan } from "../sandbox/plan.js";
import type { Executable } from "../sandbox/toolchain.js";
import type { Migrations } from "./approval/migrations.js";
import type { Located } from "./approval/program.js";
import type { Proposal } from "./approval/proposal.js";
import type { RefusedFile } from "./files/file-log.js";
import type { Blocked } from "./network/server-network.js";
import type { FallbackPrompt } from "./prompts/asker.js";
import type { Install } from "./start/install.js";

export interface Ports {
  readonly installer: Installer;
  readonly migrations: Migrations;
  advisorFor(sandbox: AdvisedSandbox): Promise<Advisor>;
  /** Whether our data on known services says that this tool only reads, whatever its name suggests. */
  readonly isKnownToRead: (server: Proposal, tool: string) => boolean;
  /** Somebody else who can be asked this question just now, for when the host cannot. */
  readonly fallbackPrompt: FallbackPrompt;
}

export interface Installer {
  /** Installs the program's packages if it has any, and says how it is started. */
  launchOf(program: Located, install: Install): Promise<Launch>;
  /** Pulls the image if need be. */
  imageOf(reference: Reference, install: Install): Promise<Image>;
}

export interface Launch extends Executable {
  readonly args: readonly string[];
  readonly cwd?: string | undefined;
  /** Variables that the entry's own replace. */
  readonly defaults?: Readonly<Record<string, string>>;
  /** The entry's variables, as the program is to get them. */
  readonly env: Readonly<Record<string, string>>;
  /** An installed package, and files and links under `/sandbox`. */
  readonly own?: readonly Mount[];
  /** Granted paths that are not to appear in the sandbox's HOME. */
  readonly notInHome?: readonly string[];
}

export interface Image {
  /** Its unpacked files, in the state directory. */
  readonly root: string;
  readonly settings: ImageSettings;
}

/** The OCI image configuration. */
export interface ImageSettings {
  readonly Entrypoint?: readonly string[] | null;
  readonly Cmd?: readonly string[] | null;
  readonly Env?: readonly string[] | null;
  readonly User?: string | null;
  readonly WorkingDir?: string | null;
  readonly Volumes?: Readonly<Record<string, unknown>> | null;
}

export interface AdvisedSandbox {
  readonly proposal: Proposal;
  readonly plan: Pick<Plan, "mounts" | "cwd">;
  /** Keeps it for `allow --suggested`. False if it holds a credential, and may not be named. */
  refused(item: GrantItem): boolean;
  /** The server says that it lacks a file, and was not seen to. Its next runs are watched more closely. */
  claimed(): void;
}

/** What a running server has been refused, each with its time. */
export interface Refused {
  readonly connections: readonly Blocked[];
  readonly files: readonly RefusedFile[];
  readonly memory: RefusedMemory | undefined;
  /** The addresses in the text at hand that the sandbox gave in place of real ones. */
  readonly madeUp: readonly (readonly [address: string, name: string])[];
}

export interface RefusedMemory {
  readonly megabytes: number;
  readonly at: number;
}

/** It words what may put a failure right. It can grant nothing. */
export interface Advisor {
  advise(failure: string, refused: Refused, since: number, call?: AdvisedCall): Hint | undefined;
}

export interface AdvisedCall {
  readonly arguments: unknown;
  readonly succeeded: boolean;
}
