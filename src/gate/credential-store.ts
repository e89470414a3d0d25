/** Where credentials are kept: with the helper that the user's own file names, or else in the OS keychain. */

import { join } from "node:path";
import { helperStore } from "../auth/credential-helper.js";
import { type CredentialStore, osKeychain } from "../auth/keychain.js";
import { attempt } from "../base/errors.js";
import { readText } from "../base/text-file.js";
import { parseConfig } from "../policy/config/load.js";
import { expandHome } from "../policy/config/placeholders.js";
import { outsideProject } from "./approval/program.js";
import type { Project } from "./project.js";

/** The file is read for each request, so a gateway that needs no credential never depends on it. */
export function credentialStoreOf(project: Project): CredentialStore {
  return {
    get: async (key) => storeOf(project).get(key),
    set: async (key, value) => storeOf(project).set(key, value),
    delete: async (key) => storeOf(project).delete(key),
  };
}

function storeOf({ settings, places, env }: Project): CredentialStore {
  const file = join(settings, "mcp.json");
  const text = attempt(() => readText(file));
  // A fault in the file is an error only if it may have hidden a helper.
  const words = text?.includes("credentialHelper") && parseConfig(file, text).credentialHelper;
  if (!words) return osKeychain(env);
  // A project may have put its own programs on PATH, and none of them may get a credential.
  const search = { cwd: places.projectRoot, places, env, withheld: [], searchPath: env.PATH ?? "" };
  return helperStore({
    command: words.map((word) => expandHome(word, places.home)),
    cwd: places.home,
    env: { ...env, PATH: outsideProject(search).searchPath },
  });
}
