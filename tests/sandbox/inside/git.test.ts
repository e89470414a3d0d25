import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { withoutCredentials } from "../../../src/sandbox/inside/git-config.js";
import { repositoryOf } from "../../../src/sandbox/inside/repository.js";
import { createCanary } from "../../../src/testing/index.js";
import { writeFiles } from "../../support/scratch.js";
import { world } from "../../support/world.js";

/** `main` is a repository with the folder `app`, the submodule `module` and the linked worktree `tree` beside it. */
async function repositories(token = "") {
  const w = world();
  writeFiles(w.home, {
    ".gitconfig": `[user]\nname = Ada "Q" L\nemail = home@example.com\n[github]\ntoken = ${token}\n[includeIf "gitdir:${w.root}/"]\npath = .work\n`,
    ".work": "[user]\nemail = ada@example.com\n",
  });
  const credentials = `git remote add up https://${token}@example.com/a.git; git config http.extraHeader "Authorization: ${token}"; git config credential.helper "!echo ${token}"`;
  await w.outside(`cd ..; git init -q library; git -C library commit -q --allow-empty -m first
    git init -q main; cd main; mkdir app; echo a > app/a; git -c protocol.file.allow=always submodule add -q ../library module
    git add .; git commit -qm first; git worktree add -q ../tree; echo ${token} > untracked; ${credentials}; cd module; ${credentials}`);
  return w;
}

test("git works in a repository, a subfolder, a worktree and a submodule, with the user's name and no credential", async () => {
  const canary = createCanary();
  const w = await repositories(canary.value);
  const work = "git log --format=%s; git status --short -uno .; git config user.name; git config user.email";
  const pry = `git config --list; cat $(git rev-parse --git-common-dir)/config ${w.root}/main/.git/modules/module/config`;
  for (const folder of ["main", "main/app", "tree", "main/module"]) {
    const projectRoot = join(w.root, folder);
    cpSync(w.project, projectRoot, { recursive: true });
    const gateway = await w.approved({ projectRoot });
    const direct = await w.outside(`cd ${projectRoot}; ${work}`);
    expect([await gateway.sh(work), direct]).toEqual([
      direct,
      expect.stringMatching(/^first\n.*Ada Q L\nada@example.com$/s),
    ]);
    expect(await gateway.sh("git remote get-url up")).toBe("https://example.com/a.git");
    expect(canary.foundIn(await w.outside(`cd ${projectRoot}; ${pry}`))).toBe(true);
    canary.assertAbsent(await gateway.sh(folder === "main" ? pry : `${pry} ${w.root}/main/untracked`), folder);
    expect(await gateway.sh("git branch new")).toMatch(/Read-only|denied/);
    await gateway.close();
  }
  expect((await w.cli("explain s", { cwd: join(w.root, "main/app") })).stdout).toContain(
    `${w.root}/main/.git, with the history`,
  );
});

test("a .git that was planted, or that holds HOME, opens nothing", async () => {
  const w = await repositories();
  const outsideOf = (projectRoot, home = w.home) => repositoryOf({ projectRoot, home, stateRoot: w.state })?.outside;
  expect(outsideOf(join(w.root, "tree"))).toEqual([join(w.root, "main/.git")]);
  w.write({ "worktrees/own/gitdir": `${w.project}/.git`, "worktrees/own/commondir": `${w.root}/main/.git` });
  for (const target of [
    "main/.git",
    "main/.git/worktrees/tree",
    "main/.git/modules/module",
    "project/worktrees/own",
    "home",
  ]) {
    w.write({ ".git": `gitdir: ${w.root}/${target}\n` });
    expect(outsideOf(w.project), target).toBeUndefined();
  }
  expect(outsideOf(join(w.root, "main/app"), join(w.root, "main"))).toBeUndefined();
});

test.each([
  ['[remote "a"]\n\turl = https://ada:TOKEN@host/a\n', '[remote "a"]\nurl = https://host/a\n'],
  ['[url "https://TOKEN@host/"]\r\n\tinsteadOf = gh:\r\n', '[url "https://host/"]\ninsteadOf = gh:\n'],
  [
    '[HTTP "https://host/"] ExtraHeader = a \\\nTOKEN\n[core]\nbare = false',
    '[HTTP "https://host/"]\n[core]\nbare = false\n',
  ],
  ["[a]\n# url = https://TOKEN@host\nurl = ssh://ada:TOKEN@host", "[a]\nurl = ssh://ada@host\n"],
  ['[remote "a"]\nurl = ssh://git@host:22/a\n[branch "token"]\nremote = a', undefined],
])("a git config loses its credentials and nothing else: %j", (config, rest) => {
  expect(withoutCredentials(config)).toBe(rest);
});
