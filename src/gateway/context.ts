import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { AuditEvent } from "../audit/events.js";
import { AuditLog } from "../audit/log.js";
import { type CredentialStore, osKeychain } from "../auth/keychain.js";
import { ProjectSecrets } from "../auth/secrets.js";
import { findProjectRoot } from "../config/load.js";
import { GateError } from "../errors.js";
import { type Dialer, systemDialer } from "../net/dial.js";
import { mountsProject } from "../policy/derive.js";
import { CONFIG_DIRECTORY, isWithin, type Places } from "../policy/paths.js";
import { Redactor } from "../redact/redactor.js";
import { realPath } from "../sandbox/disk.js";
import { stateRoot } from "../state/directory.js";
import type { Browser, GatewayOptions } from "./api.js";
import { Asker } from "./asker.js";
import { diagnostic } from "./diagnostics.js";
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
  readonly dial: Dialer;
  readonly browser: Browser | undefined;
}

export function createContext(options: GatewayOptions, dial?: Dialer): Context {
  const env = options.env ?? process.env;
  const places: Places = {
    projectRoot: realPath(resolve(options.projectRoot ?? findProjectRoot(process.cwd()) ?? ".")),
    home: realPath(resolve(env.HOME || homedir())),
    stateRoot: realPath(stateRoot(env)),
  };
  refuseProjectsOwnState(places);
  const redactor = new Redactor();
  const events = new Events();
  const credentials = options.credentialStore ?? osKeychain(env);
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
      env,
      redactor,
      onRecord: (record) => events.emit("audit", record),
    }),
    secrets: new ProjectSecrets(credentials, places),
    asker: new Asker(options.prompt, options.elicit),
    dial: dial ?? systemDialer(env),
    browser: options.browser,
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

export function notify({ events, redactor }: Context, server: string, message: string): void {
  events.emit("notice", { server, message: diagnostic(redactor, message) });
}

/** Bun loads the project's `.env`, so a clone could set SOBA_GATE_HOME and bring its own approvals. */
function refuseProjectsOwnState(places: Places): void {
  if (!process.versions.bun || !mountsProject({ places }) || !isWithin(places.projectRoot, places.stateRoot)) return;
  throw new GateError(
    "state_unavailable",
    `Under Bun, the state directory may not be inside the project: ${places.stateRoot}`,
    "Unset SOBA_GATE_HOME, also in the project's .env.",
  );
}
