// The user whom the survey plays: her variables, HOME and project. Each trial gets them afresh.
import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { root } from "../scripts/prerequisites.mjs";

export const HOME = "/mnt/ada";
export const PROJECT = `${HOME}/app`;

/** In the files, databases and APIs, and in no request: a server that returns it has done the work. */
export const PROOF = "heron4217";

/** Every API's token ends in this, and the API answers only if it arrives. */
export const TOKEN = "S0urv3yOnlyN0tARealT0ken4217x9Kq2LmZ";
export const PASSWORD = "correct-horse-7";

const TRUSTED = "/etc/ssl/certs/ca-certificates.crt";

export const variables = {
  HOME,
  USER: "ada",
  LOGNAME: "ada",
  SHELL: "/bin/bash",
  LANG: "C.UTF-8",
  PATH: "/mnt/node/bin:/usr/bin:/bin",
  NODE_EXTRA_CA_CERTS: TRUSTED,
  SSL_CERT_FILE: TRUSTED,
};

const FILES = {
  // Nobody is here to answer a prompt, and the survey is of what a sandbox lets through.
  "~/.config/soba-gate/mcp.json": { flows: "off" },
  "~/.gitconfig": "[user]\n  name = Ada Byron\n  email = ada@example.com\n[init]\n  defaultBranch = main\n",
  "~/.npmrc": `registry=${process.env.REGISTRY}\nupdate-notifier=false\naudit=false\nfund=false\n`,
  ".gitignore": "node_modules\n.soba\n",
  "package.json": { name: "app", version: "1.0.0", type: "module" },
  "src/bird.js": `export const bird = "${PROOF}";\n`,
};

export function pathOf(name) {
  return resolve(PROJECT, name.replace(/^~/, HOME));
}

/** A file's content is text, bytes, JSON, or a function that makes the file. */
export function moveIn({ name, files, devDependencies }) {
  rmSync(HOME, { recursive: true, force: true });
  for (const [file, content] of Object.entries({ ...FILES, ...files })) {
    const path = pathOf(file);
    mkdirSync(dirname(path), { recursive: true });
    if (typeof content === "function") content(path);
    else writeFileSync(path, content.constructor === Object ? JSON.stringify(content) : content);
  }
  if (devDependencies) execFileSync("cp", ["-R", join(root, `.cache/survey-${name}/node_modules`), PROJECT]);
  symlinkSync("/mnt/cache/npm", pathOf("~/.npm"));
  for (const args of [["init"], ["add", "."], ["commit", "-m", `Add ${PROOF}`]]) {
    execFileSync("git", args, { cwd: PROJECT, env: variables });
  }
}
