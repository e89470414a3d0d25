/**
 * A server's last start, if it went well. With it, `serve` can greet a host and leave the server for its first call.
 * It counts only for as long as all that the start depended on looks the same, so that a broken server is found at once.
 */
import { rmSync } from "node:fs";
import { join } from "node:path";
import type { Implementation } from "@modelcontextprotocol/server";
import * as z from "zod/mini";
import { digestOf } from "../../base/digest.js";
import { kindBehind } from "../../base/disk.js";
import { stampOf } from "../../base/document.js";
import { attempt } from "../../base/errors.js";
import type { GatewayEvents } from "../../gate/api.js";
import { filesRunBy } from "../../gate/approval/neighbours.js";
import type { Proposal } from "../../gate/approval/proposal.js";
import type { ServerWith } from "../../gate/servers/server.js";
import { lockFileOf } from "../../install/packages/lockfile.js";
import { type Authenticating, authStatus } from "../manage/logins.js";
import { readNote, writeNote } from "./notes.js";

/** A start that takes longer would use up much of the time that a host allows for a call. */
const SLOW_MS = 10_000;
/** Which package or image it runs. The folders that these name are kept for as long as they do. */
const INSTALL_RECORDS = ["package.json", "image.json"];

const schema = z.object({
  basis: z.string(),
  isSlow: z.boolean(),
  serverInfo: z.optional(z.looseObject({ name: z.string(), version: z.string() })) as z.ZodMiniType<
    Implementation | undefined
  >,
});

export type LastStart = z.infer<typeof schema>;
export type Starter = Authenticating & ServerWith<"project" | "directory" | "sanitizer" | "clock" | "variablesStamp">;

export function lastStartOf(server: Starter, proposal: Proposal): LastStart | undefined {
  const last = readNote(pathFor(server), schema);
  return last?.basis === basisOf(server, proposal) ? last : undefined;
}

export class StartRecorder {
  /** By each server's own clock, which leaves out an install and the user's time at a prompt. */
  readonly #begun = new WeakMap<Starter, number>();

  stateChanged(server: Starter, { state, error }: GatewayEvents["state"]): void {
    const begun = this.#begun.get(server);
    const { session } = server.supervisor;
    this.#begun.delete(server);
    if (state === "starting") this.#begun.set(server, server.clock.now());
    if (begun === undefined) return;
    if (session) {
      const last: LastStart = {
        basis: basisOf(server, session.proposal),
        isSlow: server.clock.now() - begun > SLOW_MS,
        serverInfo: server.sanitizer.data(session.connection.serverInfo),
      };
      attempt(() => writeNote(pathFor(server), last));
    } else if (error) {
      attempt(() => rmSync(pathFor(server)));
    }
  }
}

function basisOf(server: Starter, proposal: Proposal): string {
  const { project, directory } = server;
  const { commandDigest, entry, program, image, sandboxed, underLandlock } = proposal;
  const records = INSTALL_RECORDS.map((name) => join(project.places.stateRoot, directory, name));
  const installs = program?.request || image ? [...records, lockFileOf(project.configFile)] : [];
  return digestOf({
    commandDigest,
    sandboxed,
    underLandlock,
    // These are as they are written, so a value from the keychain or the environment is not among them.
    settings: entry.transport === "stdio" ? entry.env : entry.headers,
    variables: server.variablesStamp(proposal),
    login: authStatus(server, project.spelling).state,
    cwd: program && kindBehind(program.search.cwd),
    files: [...(program ? filesRunBy(program) : []), ...installs].map(stampOf),
  });
}

function pathFor({ project, directory }: Starter): string {
  return join(project.places.stateRoot, directory, "last-start.json");
}
