/** Looks after one running sandbox's files. */
import type { Approved } from "../consent/consent.js";
import { isWithin } from "../policy/paths.js";
import type { Plan } from "../sandbox/plan.js";
import { watchProtectedPaths } from "../sandbox/watch.js";
import type { Using } from "./route.js";

export class Attendant {
  readonly end: () => void = () => {};

  constructor({ project, outlet, recorder }: Using<"project" | "outlet" | "recorder">, approved: Approved, plan: Plan) {
    const { projectRoot } = project.places;
    const { read, write } = approved.permissions;
    const covers = (paths: readonly string[]): boolean => paths.some((path) => isWithin(path, projectRoot));
    if (plan.mounts.some(({ kind, path }) => kind === "hidden-directory" && path === projectRoot))
      outlet.notice("The project's root has too many .env files to mask, so no file can be added to it. Remove some.");
    if (!covers(read)) return;
    this.end = watchProtectedPaths(projectRoot, covers(write), (path) => {
      recorder.after({ type: "protected_path", path });
      const advice = "It is not protected from this server until a restart. If you did not write it, look at it now.";
      outlet.notice(`${path} was created or replaced. ${advice}`);
    });
  }

  answered(_texts: readonly string[], _root: string | undefined): Promise<string | undefined> | undefined {
    return undefined;
  }
}
