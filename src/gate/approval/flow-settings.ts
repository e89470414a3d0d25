/** Gathers what the user's own file, the project's and each policy say of `flows`. */

import { join } from "node:path";
import { stampOf } from "../../base/document.js";
import type { WrittenCeiling } from "../../policy/config/ceiling.js";
import { loadConfig, type ServerConfig } from "../../policy/config/load.js";
import type { FlowSetting } from "../../policy/config/schema/limiting.js";
import { DEFAULT_FLOWS, type FlowPolicy, flowPolicyOf } from "../../policy/limiting/flows.js";
import { CONFIG_DIRECTORY } from "../../policy/paths.js";
import type { Project } from "../project.js";
import { settingsDirectories } from "./ceilings.js";

/** Each proposal asks, and the files may be long. */
const lastRead = new Map<string, { readonly stamp: string; readonly setting: FlowSetting | undefined }>();

export function flowPolicyFor(
  config: ServerConfig,
  project: Project,
  accepted: FlowSetting | undefined,
  ceilings: readonly WrittenCeiling[],
): FlowPolicy {
  return flowPolicyOf({
    users: usersFiles(project).flatMap((file) => settingIn(file) ?? []),
    project: project.personal ? settingIn(projectsFile(project)) : config.flows,
    accepted,
    ceilings: ceilings.flatMap(({ flows }) => flows ?? []),
  });
}

/** The configs whose `flows` reaches this gateway's servers. */
export function flowFiles(project: Project): string[] {
  return [...usersFiles(project), projectsFile(project)];
}

function usersFiles(project: Project): string[] {
  return settingsDirectories(project).map((directory) => join(directory, "mcp.json"));
}

function projectsFile({ places }: Project): string {
  return join(places.projectRoot, CONFIG_DIRECTORY, "mcp.json");
}

function settingIn(file: string): FlowSetting | undefined {
  const stamp = stampOf(file);
  if (stamp === "") return undefined;
  if (lastRead.get(file)?.stamp !== stamp) lastRead.set(file, { stamp, setting: readSetting(file) });
  return lastRead.get(file)?.setting;
}

function readSetting(file: string): FlowSetting | undefined {
  try {
    return loadConfig(file).flows;
  } catch {
    // The gateway that has this file's servers reports the fault. Here it must only switch nothing off.
    return DEFAULT_FLOWS;
  }
}
