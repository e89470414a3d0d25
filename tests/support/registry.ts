import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { web } from "./listeners.js";
import { sendJson } from "./remote.js";
import { scratch } from "./scratch.js";
import { REPOSITORY } from "./world.js";

const SERVER = `#!/usr/bin/env node\n${readFileSync(join(REPOSITORY, "tests/fixtures/scriptable.mjs"), "utf8")}`;

/** An npm registry on loopback. Each package that it publishes is the scriptable server. */
export async function npmRegistry({ token = undefined } = {}) {
  const [packages, files] = [new Map(), new Map()];
  const registry = await web(async (request, response) => {
    await registry.before?.(request);
    const path = decodeURIComponent(request.url.slice(1));
    if (token && request.headers.authorization !== `Bearer ${token}`) return response.writeHead(401).end();
    if (files.has(path)) return response.end(files.get(path));
    sendJson(response, packages.get(path) ?? { error: "Not found" }, packages.has(path) ? 200 : 404);
  });
  registry.publish = (name, version, more = {}, daysAgo = 0) => {
    const manifest = { name, version, bin: { [name.split("/").at(-1)]: "server.mjs" }, ...more };
    const directory = scratch({ "package/package.json": JSON.stringify(manifest), "package/server.mjs": SERVER });
    const tarball = execFileSync("tar", ["cz", "package"], { cwd: directory });
    const file = `${name}/-/${version}.tgz`;
    const dist = {
      tarball: `${registry.origin}/${file}`,
      integrity: `sha512-${createHash("sha512").update(tarball).digest("base64")}`,
    };
    files.set(file, tarball);
    const versions = {
      ...packages.get(name)?.versions,
      [version]: { ...manifest, dist, hasInstallScript: "scripts" in more },
    };
    const time = { ...packages.get(name)?.time, [version]: new Date(Date.now() - daysAgo * 86_400_000).toISOString() };
    packages.set(name, { name, "dist-tags": { latest: version }, versions, time });
    return dist.tarball;
  };
  return registry;
}
