import { posix, resolve } from "node:path";
import { realPath } from "../../base/disk.js";
import { expandHome } from "../../policy/config/placeholders.js";
import type { Container } from "../../policy/container/container.js";
import { isWithin, type Places } from "../../policy/paths.js";

/** The user's path that a server knows as `path`. Undefined if it is in no mounted folder, or only the image could tell. */
export function hostPathOf({ volumes, workdir }: Container, path: string, places: Places): string | undefined {
  const spelled = workdir && !path.startsWith("/") ? `${workdir}/${path}` : path;
  if (!spelled.startsWith("/") || spelled.split("/").includes("..")) return undefined;
  const inside = posix.resolve(spelled);
  const [mount] = volumes
    .map(({ type, source, target }) => {
      const real = type === "bind" ? sourcePath(source, places) : undefined;
      return { real, target: target || (real as string) };
    })
    .filter(({ target }) => isWithin(target, inside))
    .sort((a, b) => b.target.length - a.target.length);
  return mount?.real && resolve(mount.real, posix.relative(mount.target, inside));
}

export function sourcePath(written: string, { projectRoot, home }: Places): string {
  return realPath(resolve(projectRoot, expandHome(written, home)));
}
