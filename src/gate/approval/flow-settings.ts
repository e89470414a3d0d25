/** Gathers what the user's own file, the project's and each policy say of `flows`. */

import { join } from "node:path";
import { stampOf } from "../../base/document.js";
import { attempt } from "../../base/errors.js";
import type { WrittenCeiling } from "../../policy/config/ceiling.js";
import { type Config, loadConfig, type ServerConfig } from "../../policy/config/load.js";
import type { FlowSetting } from "../../policy/config/schema/limiting.js";
import {
  type AcceptedFlows,
  DEFAULT_FLOWS,
  type FlowPolicy,
  flowPolicyOf,
  strictest,
} from "../../policy/limiting/flows.js";
import { CONFIG_DIRECTORY } from "../../policy/paths.js";
import type { Project } from "../project.js";
import { ceilingsOf, settingsDirectories } from "./ceilings.js";

interface Reading {
  readonly stamp: string;
  readonly setting: FlowSetting | undefined;
  /** The file, if it cannot be understood. */
  readonly unreadable?: string;
}

/** Each proposal asks, and the files may be long. */
const readings = new Map<string, Reading>();

export function flowPolicyFor(
  config: ServerConfig,
  project: Project,
  accepted: AcceptedFlows | undefined,
  ceilings: readonly WrittenCeiling[],
): FlowPolicy {
  const users = usersFiles(project).map(readingOf);
  const projects = project.personal ? readingOf(projectsFile(project)) : undefined;
  const policy = flowPolicyOf({
    user: usersSetting(users),
    project: projects ? projects.setting : config.flows,
    accepted,
    ceilings: settingsOf(ceilings),
  });
  const unreadable = [...users, projects].find((reading) => reading?.unreadable)?.unreadable;
  // It may say "deny", and a slip in it must not loosen that.
  return unreadable ? { ...policy, verdict: "deny", unreadable } : policy;
}

/** What a yes to the project's setting accepts. Under a policy the user is shown no less than the policy's. */
export function flowsToAccept({ flows }: ServerConfig, project: Project): AcceptedFlows | undefined {
  if (!flows || project.personal) return undefined;
  const user = usersSetting(usersFiles(project).map(readingOf));
  return { project: strictest([flows, ...settingsOf(ceilingsOf(project))]), user };
}

/** The configs whose `flows` reaches this gateway's servers. */
export function flowFiles(project: Project): string[] {
  return [...usersFiles(project), projectsFile(project)];
}

/** The first is today's. One in a directory that `XDG_CONFIG_HOME` once named can only make that stricter. */
function usersSetting([own, ...others]: readonly Reading[]): FlowSetting {
  return strictest([own?.setting ?? DEFAULT_FLOWS, ...others.flatMap(({ setting }) => setting ?? [])]);
}

function settingsOf(ceilings: readonly WrittenCeiling[]): FlowSetting[] {
  return ceilings.flatMap(({ flows }) => flows ?? []);
}

function usersFiles(project: Project): string[] {
  return settingsDirectories(project).map((directory) => join(directory, "mcp.json"));
}

function projectsFile({ places }: Project): string {
  return join(places.projectRoot, CONFIG_DIRECTORY, "mcp.json");
}

function readingOf(file: string): Reading {
  const stamp = stampOf(file);
  const last = readings.get(file);
  if (last?.stamp === stamp) return last;
  const config: Pick<Config, "flows"> | undefined = stamp === "" ? {} : attempt(() => loadConfig(file));
  const reading = { stamp, setting: config?.flows, unreadable: config ? undefined : file };
  readings.set(file, reading);
  return reading;
}
