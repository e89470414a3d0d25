// A token in each field of an entry, under each policy, through each host and command. It may appear nowhere.
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { openSobaGateway } from "../../src/hosts/soba/index.js";
import { createCanary } from "../../src/testing/index.js";
import { npmRegistry, worldWith } from "../support/registry.js";
import { remoteServer } from "../support/remote.js";
import { writeFiles } from "../support/scratch.js";
import { scriptable } from "../support/world.js";

const canary = createCanary("ghp_x9Kq2mVw7Lp4Rt8zB3nC6dF1gH5jK0sA2eYu");
const granting = (permissions) => scriptable({ permissions });
const ask = JSON.parse('{"then":"ask"}');

/** `t` is the token or its placeholder. `url` is a remote server's, and `origin` a listener's that has no packages. */
const FIELDS = {
  command: (t) => ({ command: `/opt/${t}/server` }),
  args: (t) => scriptable({ args: ["scriptable.mjs", "--token", t, t] }),
  "a package's URL": (t, { origin }) => ({
    command: "npx",
    args: ["-y", `${origin.replace("//", `//x:${t}@`)}/a.tgz`],
  }),
  "a package's name": (t) => ({ command: "npx", args: ["-y", t] }),
  "an image's flags": (t) => ({
    command: "docker",
    args: ["run", "-e", `A=${t}`, "-w", `/${t}`, "--unknown", "127.0.0.1:1/a"],
  }),
  cwd: (t) => scriptable({ cwd: t }),
  env: (t) => scriptable({ env: { ANY_NAME: t, DATABASE_URL: `postgres://me:${t}@127.0.0.1:1/app` } }),
  "a stand-in": (t) => scriptable({ env: { API_TOKEN: t }, permissions: { secrets: { API_TOKEN: ["localhost:1"] } } }),
  paths: (t) => granting({ read: [`/opt/${t}`], hide: [t] }),
  hosts: (t) => granting({ network: [`https://${t}@a.example`] }),
  "rules on tools": (t) => granting({ tools: { [t]: "deny" }, rules: [{ tool: "*", unless: { key: t }, ...ask }] }),
  "rules on requests": (t) => granting({ requests: { "localhost:1": [`GET /${t}`] } }),
  labels: (t) => scriptable({ labels: { [t]: ["private"] } }),
  "an unknown key": (t) => scriptable({ [t]: t }),
  "a URL's query": (t, { url }) => ({ url: `${url}?key=${t}` }),
  "a URL's path": (t, { origin }) => ({ url: `${origin}/${t}/mcp` }),
  "a URL's login": (t, { url }) => ({ url: url.replace("//", `//me:${t}@`) }),
  headers: (t, { url }) => ({ url, headers: { "X-Anything": t, Authorization: `Bearer ${t}` } }),
  auth: (t, { url }) => ({ url, auth: { type: "oauth", clientId: t, scopes: [t] } }),
};

const POLICIES = [
  {},
  { packages: { allow: ["@acme/*"] } },
  { packages: { deny: ["*"] } },
  { maxTrust: "safe" },
  { network: { deny: ["localhost"] }, tools: { deny: ["other"] } },
];

/** The server tells all that it was given, as a result, as a failure and on stderr. */
const TELL = "const all = JSON.stringify([process.argv, process.env]); console.error(all);";
const CALLS = [
  ["run", { code: `${TELL} return all` }],
  ["run", { code: `${TELL} throw new Error(all)` }],
  ["other", {}],
  ["ping", {}],
];
const settled = (promise) => promise.catch((error) => error);

const HOSTS = {
  async CLI(w) {
    const lines = [
      "status",
      "status --json",
      "approve s",
      "approve s --yes",
      "explain s --json",
      "allow s --suggested",
      "lock",
    ];
    const calls = CALLS.slice(0, 2).map(([tool, args]) => ["call", "s", tool, "--args", JSON.stringify(args)]);
    const said = [];
    for (const line of [...lines, ...calls, "update --check", "logs s", "audit", "revoke s"])
      said.push((await w.cli(line)).all);
    return said;
  },

  async library(w) {
    const said = [];
    const gateway = await w.open({ prompt: (request) => said.push(request) && "always" });
    for (const name of ["state", "tools", "audit", "notice", "notification"])
      gateway.on(name, (event) => said.push(event));
    said.push(gateway.status(), await settled(gateway.explain("s")), await settled(gateway.approve("s")));
    for (const [tool, args] of CALLS) said.push(await settled(gateway.call({ server: "s", tool }, args)));
    said.push(gateway.status(), gateway.tools(), await settled(gateway.reload()));
    await gateway.close();
    return said;
  },

  async SOBA(w) {
    const [said, tools] = [[], new Map()];
    const registry = {
      register: (tool) => tools.set(tool.name, tool),
      unregister: (name) => tools.delete(name),
      has: (name) => tools.has(name),
    };
    const requestPermission = (request) => said.push(request) && "once";
    const gateway = await openSobaGateway({ projectRoot: w.project, env: w.env, registry, requestPermission });
    for (const line of ["approve s", "start s", "status", "explain s", "auth status s"])
      said.push(await gateway.command(line));
    for (const [tool, args] of CALLS) said.push(await tools.get(`mcp_s_${tool}`)?.execute(args, {}));
    await gateway.close();
    return said;
  },

  async serve(w) {
    const approval = await w.cli("approve s --yes");
    const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "host", version: "1" } };
    const calls = CALLS.map(([tool, args]) => ({
      method: "tools/call",
      params: { name: `mcp_s_${tool}`, arguments: args },
    }));
    const requests = [{ method: "initialize", params }, { method: "tools/list" }, ...calls];
    const input = requests.map((request, id) => `${JSON.stringify({ jsonrpc: "2.0", id, ...request })}\n`).join("");
    return [approval.all, (await w.cli("serve", { input })).all];
  },
};

// Every field is tried in both spellings through every host. The seed chooses the policy for each.
const crossings = Object.keys(FIELDS).flatMap((field) =>
  ["placeholder", "literal"].flatMap((spelling) => Object.keys(HOSTS).map((host) => [field, spelling, host])),
);
const policies = fc.sample(fc.constantFrom(...POLICIES, {}, {}), crossings.length);

async function scene(field, spelling, policy) {
  const [remote, registry] = [await remoteServer(), await npmRegistry()];
  const token = spelling === "literal" ? canary.value : "${ENV:API_TOKEN}";
  const w = worldWith(registry, { s: FIELDS[field](token, { url: remote.url, origin: registry.origin }) });
  if (spelling === "placeholder") w.env.API_TOKEN = canary.value;
  writeFiles(join(w.home, ".config/soba-gate"), { "policy.json": JSON.stringify(policy) });
  return w;
}

test.each(crossings.map((crossing, index) => [...crossing, policies[index]]))(
  "in %s, as a %s, through %s, under %j",
  async (field, spelling, host, policy) => {
    const w = await scene(field, spelling, policy);
    const said = await HOSTS[host](w);
    const leaks = said.filter((each) => canary.foundIn(each)).map((each) => JSON.stringify(each));
    expect(leaks).toEqual([]);
    canary.assertAbsentFromFiles(w.state, join(w.project, ".soba/mcp.lock.json"));
  },
);

test.each(["args", "env"])("the control: with a token in %s, the server holds it and tells it", async (field) => {
  const gateway = await (await scene(field, "placeholder", {})).approved();
  const backwards = await gateway.run(`${TELL} return [...all].reverse().join("")`);
  expect(canary.foundIn([...backwards].reverse().join(""))).toBe(true);
});
