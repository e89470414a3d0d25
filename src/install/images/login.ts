/** The user's login for one registry, from where podman and docker keep it. */

import { join } from "node:path";
import * as z from "zod/mini";
import { GateError } from "../../base/errors.js";
import { readText } from "../../base/text-file.js";
import { type Reference, registryNamed } from "../../policy/container/reference.js";
import type { Places } from "../../policy/paths.js";
import { ownFile } from "../packages/settings.js";

const loginSchema = z.object({ auth: z.optional(z.string()), identitytoken: z.optional(z.string()) });
const fileSchema = z.object({
  auths: z.optional(z.record(z.string(), loginSchema)),
  credHelpers: z.optional(z.record(z.string(), z.string())),
  credsStore: z.optional(z.string()),
});

export interface Login {
  /** An auth file that holds no other registry's login. */
  readonly file: string;
  readonly secrets: readonly string[];
  /** The credential helper that would have been asked, if no login was found. */
  readonly helper?: string | undefined;
}

export function loginFor({ registry, name }: Reference, env: NodeJS.ProcessEnv, places: Places): Login {
  let helper: string | undefined;
  for (const path of authFiles(env, places)) {
    const { auths = {}, credHelpers = {}, credsStore } = readAuthFile(path);
    const fitting = <T>(all: Record<string, T>): T[] =>
      Object.entries(all)
        .filter(([key]) => `${name}/`.startsWith(`${scopeOf(key)}/`))
        .sort(([a], [b]) => scopeOf(b).length - scopeOf(a).length)
        .map(([, value]) => value);
    const login = fitting(auths).find(({ auth, identitytoken }) => auth || identitytoken);
    helper ??= fitting(credHelpers)[0] ?? (fitting(auths).length > 0 ? credsStore : undefined);
    if (!login) continue;
    const { auth = "", identitytoken = "" } = login;
    const password = Buffer.from(auth, "base64")
      .toString()
      .replace(/^[^:]*:/, "");
    return {
      file: JSON.stringify({ auths: { [registry]: login } }),
      secrets: [auth, password, identitytoken].filter(Boolean),
    };
  }
  return { file: "{}", secrets: [], helper };
}

function authFiles(env: NodeJS.ProcessEnv, places: Places): string[] {
  return [
    env.REGISTRY_AUTH_FILE,
    env.XDG_RUNTIME_DIR && join(env.XDG_RUNTIME_DIR, "containers/auth.json"),
    join(env.XDG_CONFIG_HOME || "~/.config", "containers/auth.json"),
    join(env.DOCKER_CONFIG || "~/.docker", "config.json"),
  ].flatMap((path) => (path && ownFile(path, env, places)) || []);
}

function readAuthFile(path: string): z.infer<typeof fileSchema> {
  const text = readText(path)?.trim() || "{}";
  try {
    return z.parse(fileSchema, JSON.parse(text));
  } catch {
    // The parser's message may quote a password.
    throw new GateError("config_invalid", `${path} is not a valid file of registry logins.`, "Correct or delete it.");
  }
}

/** `https://index.docker.io/v1/` is all of a registry, and `quay.io/team` a part of one. */
function scopeOf(key: string): string {
  const [host = "", ...path] = key.replace(/^https?:\/\/([^/]*).*/, "$1").split("/");
  return [registryNamed(host), ...path.filter(Boolean)].join("/");
}
