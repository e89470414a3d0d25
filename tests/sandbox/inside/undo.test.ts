import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { writeFiles } from "../../support/scratch.js";
import { failure, scriptable, world } from "../../support/world.js";

const WRITER = { s: scriptable({ permissions: { write: [".", "~/notes"] } }) };
const FILES = { a: "a", "src/b": "b", "src/deep/c": "c", "old/d": "d", run: "run" };
const SNAPSHOT =
  "for top in . ~/notes; do find $top -printf '%p %y %m %l\\n' | sort; find $top -type f -exec cksum {} + | sort; done";
const undoDirectory = (w) => join(w.state, "servers", readdirSync(join(w.state, "servers"))[0], "undo");
const reasons = (w, { left }) =>
  Object.fromEntries(left.map(({ path, reason }) => [path.slice(w.project.length + 1), reason]));

async function stage(files = FILES) {
  const w = world(WRITER, files);
  writeFiles(w.home, { "notes/n": "n" });
  return { w, gateway: await w.approved() };
}

test("every kind of change is taken back, one call at a time, and a dry run says the same and changes nothing", async () => {
  const { w, gateway } = await stage();
  await w.outside("ln -s a link; head -c 17000000 /dev/zero > video");
  const snapshots = [];
  for (const command of [
    "echo 1 >> a; echo new > new; mkdir -p x/y; echo z > x/y/z; chmod +x run; ln -sf run link; rm -r old; echo 1 > ~/notes/n",
    "echo 2 > src/b; mv src lib; echo 3 >> lib/b; echo 4 > lib/deep/e; mkdir src; echo 5 > src/b; mv video lib/deep; mv lib/deep x/y",
    "echo 6 > tmp; mv tmp a; rm run; mkdir run; rm -r src; echo 7 > src; truncate -s 0 new; ln lib/b hard",
  ]) {
    snapshots.push(await w.outside(SNAPSHOT));
    expect(await gateway.sh(command)).toBe("");
    await gateway.sh("cat a");
  }
  const changed = await w.outside(SNAPSHOT);
  expect((await w.cli("undo s")).stderr).toContain("nobody to ask");
  for (const [index, before] of snapshots.reverse().entries()) {
    const rehearsed = (await w.cli("undo s --dry-run --json")).json;
    if (index === 0) expect(await w.outside(SNAPSHOT)).toBe(changed);
    const { code, json } = await w.cli("undo s --yes --json");
    expect([code, json.left, json.restored, await w.outside(SNAPSHOT)]).toEqual([0, [], rehearsed.restored, before]);
  }
  expect((await w.cli("undo s --yes")).stdout).toMatch(/No call of s.*7 days.*256 MB/s);
  expect(w.records().filter(({ type }) => type === "undo")).toHaveLength(3);
});

test("what was edited since, is still open, or was too large is named and left", async () => {
  const { w, gateway } = await stage();
  await w.outside("head -c 17000000 /dev/zero > video");
  await gateway.run(
    'globalThis.fd = fs.openSync("run", "a"); fs.writeSync(fd, "1"); sh("echo 1 > a; echo 1 > src/b; mkdir made; echo 1 > video")',
  );
  await w.outside("echo mine > a; echo mine > made/mine");
  const { code, json } = await w.cli("undo s --yes --json");
  expect([code, reasons(w, json)]).toEqual([
    1,
    {
      a: expect.stringContaining("changed since"),
      run: expect.stringContaining("still open"),
      video: expect.stringContaining("too large"),
      made: expect.stringContaining("not empty"),
    },
  ]);
  expect(await w.outside("cat a made/mine src/b run")).toBe("mine\nmine\nbrun1");
  await gateway.run("fs.closeSync(fd)");
  await w.cli("undo s --yes");
  expect(await w.outside("cat run")).toBe("run");
});

test("a write through a file that an earlier call left open is recorded, and takes nothing of that call back", async () => {
  const { w, gateway } = await stage();
  await gateway.run('globalThis.fd = fs.openSync("run", "a"); fs.writeFileSync("a", "first")');
  await gateway.run('fs.writeSync(fd, "1")');
  expect(reasons(w, (await w.cli("undo s --yes --json")).json)).toEqual({ run: expect.stringContaining("still open") });
  expect(await w.outside("cat a run")).toBe("firstrun1");
});

test.each(["rm video", "echo x > video"])("the copy of a large file is not removed after %s", async (then) => {
  const { w, gateway } = await stage();
  await w.outside("head -c 17000000 /dev/zero > video");
  await gateway.sh(`cp video copy; ${then}`);
  expect(Object.keys(reasons(w, (await w.cli("undo s --yes --json")).json)).sort()).toEqual(["copy", "video"]);
});

test("a backup stays where the user has edited its file, and a change through a hard link or to a folder's mode is taken back", async () => {
  const { w, gateway } = await stage();
  await gateway.sh("ln run alias");
  await gateway.sh("mv a a.bak; echo new > a; echo 1 >> alias; mkdir d; mv src d; mkdir e; touch e/f; chmod 555 e");
  await w.outside("echo mine > a");
  expect(Object.keys(reasons(w, (await w.cli("undo s --yes --json")).json)).sort()).toEqual(["a", "a.bak"]);
  expect(await w.outside("cat a.bak run src/b; ls -d d e 2>&-")).toBe("arunb");
});

test("--call takes an id from the log, a crashed call can be taken back, and a planted link leads nothing astray", async () => {
  const { w, gateway } = await stage();
  writeFiles(w.home, { "victim/d": "1\n" });
  await gateway.sh("echo 1 > a; echo 1 > old/d");
  const id = w.records().find(({ type }) => type === "file")["gen_ai.tool.call.id"];
  await failure(gateway.run('fs.writeFileSync("run", "1"); process.exit(1)'));
  await w.outside("rm -r old; ln -s ~/victim old");
  expect(reasons(w, (await w.cli(`undo s --call ${id.slice(0, 8)} --yes --json`)).json)).toHaveProperty("old/d");
  expect(await w.outside("cat a run ~/victim/d")).toBe("a11");
  expect((await w.cli("undo s --yes")).code).toBe(0);
  expect([await w.outside("cat run"), (await w.cli("undo s --call nothing")).code]).toEqual(["run", 2]);
});

test("killed half-way, it loses nothing and can go on", async () => {
  const names = Array.from({ length: 400 }, (_, index) => `many/${index}`);
  const { w, gateway } = await stage(Object.fromEntries(names.map((name) => [name, name])));
  await gateway.sh("for f in many/*; do echo new > $f; done");
  const contents = () => names.map((name) => readFileSync(join(w.project, name), "utf8"));
  const child = w.spawn(["undo", "s", "--yes"]);
  await vi.waitFor(() => expect(contents()).toContain(names[9]), { timeout: 30_000, interval: 1 });
  child.kill("SIGKILL");
  await (child.exitCode ?? once(child, "exit"));
  expect(contents().filter((text, index) => text !== names[index] && text !== "new\n")).toEqual([]);
  await w.cli("undo s --yes");
  expect(contents()).toEqual(names);
});

test("what is kept ends with its age, and with a purge", async () => {
  const { w, gateway } = await stage();
  await gateway.sh("echo 1 > a");
  for (const name of readdirSync(undoDirectory(w))) utimesSync(join(undoDirectory(w), name), 1, 1);
  expect([(await w.cli("undo s --yes --json")).json.restored, readdirSync(undoDirectory(w))]).toEqual([[], []]);
  await gateway.sh("echo 2 > a");
  expect(readdirSync(undoDirectory(w))).toHaveLength(2);
  await gateway.full.revoke("s", true);
  expect(existsSync(undoDirectory(w))).toBe(false);
});
