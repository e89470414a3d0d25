import { realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import type { AuditEvent } from "../audit/events.js";
import { AuditLog } from "../audit/log.js";
import { type CredentialStore, osKeychain } from "../auth/keychain.js";
import { ProjectSecrets } from "../auth/secrets.js";
import { findProjectRoot } from "../config/load.js";
import { CONFIG_DIRECTORY, type Places } from "../policy/paths.js";
import { Redactor } from "../redact/redactor.js";
import { stateRoot } from "../state/directory.js";
import type { GatewayOptions } from "./api.js";
import { Asker } from "./asker.js";
import { Events } from "./events.js";

/** What all of one gateway's servers share. Making it reads no config and writes nothing. */
export interface Context {
  readonly places: Places;
  readonly configFile: string;
  readonly env: NodeJS.ProcessEnv;
  readonly redactor: Redactor;
  readonly audit: AuditLog;
  readonly credentials: CredentialStore;
  readonly secrets: ProjectSecrets;
  readonly asker: Asker;
  readonly events: Events;
}

export function createContext(options: GatewayOptions): Context {
  const env = options.env ?? process.env;
  const places: Places = {
    projectRoot: realPath(resolve(options.projectRoot ?? findProjectRoot(process.cwd()) ?? ".")),
    home: realPath(resolve(env.HOME || homedir())),
    stateRoot: realPath(stateRoot(env)),
  };
  const redactor = new Redactor();
  const events = new Events();
  const credentials = options.credentialStore ?? osKeychain();
  return {
    places,
    configFile: resolve(options.configFile ?? join(places.projectRoot, CONFIG_DIRECTORY, "mcp.json")),
    env,
    redactor,
    events,
    credentials,
    audit: new AuditLog({
      stateRoot: places.stateRoot,
      project: places.projectRoot,
      redactor,
      onRecord: (record) => events.emit("audit", record),
    }),
    secrets: new ProjectSecrets({ store: credentials, stateRoot: places.stateRoot, projectRoot: places.projectRoot }),
    asker: new Asker(options.prompt, options.elicit),
  };
}

/** For what has already happened: a log that cannot be written must not hide the outcome or keep a process alive. */
export function recordAfterwards({ audit }: Context, event: AuditEvent): void {
  try {
    audit.append(event);
  } catch {
    // The next decision meets the same fault, and is refused.
  }
}

/** Follows symlinks as far as the path exists. */
export function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return dirname(path) === path ? path : join(realPath(dirname(path)), basename(path));
  }
}
