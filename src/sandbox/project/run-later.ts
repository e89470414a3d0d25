/** Names of the files that tools outside the sandbox run or obey. */

import { basename } from "node:path";
import { attempt } from "../../base/errors.js";
import { PROTECTED_IN_PROJECT } from "../../policy/paths.js";

const words = (text: string): string[] => text.trim().split(/\s+/);

/** Hooks, and the settings of shells, editors, agents and CI. Nobody asks for these to be run, so they stay read-only. */
const UNASKED = new Set([
  ...PROTECTED_IN_PROJECT,
  ...words(`
    .hg .lefthook lefthook.yml lefthook.yaml .lefthook.yml lefthook-local.yml .pre-commit-config.yml .overcommit.yml .huskyrc
    .direnv mise.toml .mise.toml mise.local.toml .mise.local.toml .pnpmfile.cjs
    .nvim.lua .nvimrc .exrc .lazy.lua .dir-locals.el .helix .run .devcontainer.json .gitpod.yml
    CLAUDE.local.md AGENTS.override.md .windsurfrules .clinerules .roo .roomodes .kiro .continue .junie .amazonq .aider.conf.yml
    .opencode opencode.json opencode.jsonc
    .gitlab .gitea .forgejo .travis.yml .drone.yml .woodpecker .woodpecker.yml bitbucket-pipelines.yml cloudbuild.yaml appveyor.yml
  `),
]);

/** The user runs these, and a server that works on code must be able to edit them. So a change is reported. */
const ON_REQUEST = new Set(
  words(`
    package.json deno.json composer.json .npmrc .yarnrc .yarnrc.yml bunfig.toml .lintstagedrc .gitattributes
    Makefile makefile GNUmakefile justfile Justfile .justfile Taskfile.yml Taskfile.yaml CMakeLists.txt configure
    pyproject.toml setup.py conftest.py noxfile.py tox.ini sitecustomize.py build.rs Cargo.toml Rakefile Gemfile
    pom.xml mvnw gradlew build.gradle build.gradle.kts settings.gradle settings.gradle.kts
    Dockerfile compose.yaml compose.yml docker-compose.yml docker-compose.yaml Vagrantfile Procfile flake.nix shell.nix
  `),
);
const ON_REQUEST_ENDING = /\.mk$|(\.config|^\.\w+rc)\.[cm]?[jt]s$/;

/** The programs in an environment, and the packages that they load. */
const ON_REQUEST_FOLDER = /^.*?\/(node_modules\/\.bin|\.?venv\/bin|site-packages|node_modules)(?=\/|$)/;
const UNASKED_IN_ANY_CASE = new Set([...UNASKED].map((name) => name.toLowerCase()));
const RUN_FROM_MANIFEST = ["scripts", "husky", "simple-git-hooks", "lint-staged", "packageManager"];

/** Changes when the names that matter do. */
export const RUN_LATER_NAMES = [...UNASKED, ...ON_REQUEST, ON_REQUEST_ENDING].join();

/** `isFolded`: the name is in lower case, since its file system ignores case. */
export function runsUnasked(name: string, isFolded = false): boolean {
  return (isFolded ? UNASKED_IN_ANY_CASE : UNASKED).has(name) || name.endsWith(".code-workspace");
}

/** What to name if this path is something that the user runs: the path, or the folder of packages that holds it. */
export function runsOnRequest(path: string): string | undefined {
  const name = basename(path);
  return ON_REQUEST_FOLDER.exec(path)?.[0] ?? (ON_REQUEST.has(name) || ON_REQUEST_ENDING.test(name) ? path : undefined);
}

/** The parts of a `package.json` that are run, as text to compare. One that cannot be read differs from every other. */
export function runFromManifest(content: string): string {
  const manifest = content === "" ? {} : attempt(() => JSON.parse(content.replace(/^\ufeff/, "")));
  return manifest ? JSON.stringify(RUN_FROM_MANIFEST.map((key) => manifest[key])) : content;
}
