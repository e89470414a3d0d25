import { createHash, randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { brotliCompressSync, gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { createCanary } from "../../src/testing/index.js";
import { isAnyProcessMarked } from "../../src/testing/scenarios/bounds.js";
import { kitScenarios } from "../support/kit.js";
import { certificateFor, dialler, web } from "../support/listeners.js";
import { answering, failure, scriptable, world } from "../support/world.js";

kitScenarios("secrets");

const TOKEN = { env: { API_TOKEN: "${ENV:API_TOKEN}" } };

test("a crash reports its exit code and stderr, without the token, in any output or file", async () => {
  const canary = createCanary();
  const w = world(
    { s: scriptable(TOKEN) },
    {
      "prelude.js":
        'console.error("bad login", process.env.API_TOKEN, btoa("user:" + process.env.API_TOKEN)); process.exit(7)',
    },
    { API_TOKEN: canary.value },
  );
  expect(canary.foundIn(await w.outside("node scriptable.mjs"))).toBe(true);
  await w.cli("approve --yes");
  const outputs = [];
  for (const command of ["call s echo", "tools --json", "status", "explain s", "audit"])
    outputs.push((await w.cli(command)).all);
  expect(outputs[0]).toMatch(/exited with code 7.*bad login \[REDACTED\]/s);
  canary.assertAbsent(outputs);
  canary.assertAbsentFromFiles(w.root);
});

test("a token that a server puts in its tools, progress or questions is masked", async () => {
  const canary = createCanary();
  const seen = [];
  const w = world(
    { s: scriptable(TOKEN) },
    { "prelude.js": "server.tools[1].description = process.env.API_TOKEN" },
    { API_TOKEN: canary.value },
  );
  const gateway = await w.approved({ elicit: (request) => seen.push(request) && { action: "decline" } });
  const code = `const message = process.env.API_TOKEN;
    server.send({ method: "notifications/progress", params: { progressToken: meta.progressToken, progress: 1, message } });
    await server.ask({ message, requestedSchema: { type: "object", properties: {} } });
    return { content: [], structuredContent: { [message]: [message] } }`;
  await gateway.run(code, "s", { onProgress: (progress) => seen.push(progress) });
  expect(seen).toHaveLength(2);
  canary.assertAbsent([seen, gateway.tools(), await gateway.call("mcp_s_run", { code })]);
  canary.assertAbsentFromFiles(w.state);
});

test("a successful result loses known credentials only", async () => {
  const file = `password = "hunter2-example"\nkey: ghp_${"a1".repeat(18)}\nhome: /home/someone`;
  const w = world(
    { s: scriptable({ env: { DEBUG: "1", DIRECTORY: "${ENV:DIRECTORY}" } }) },
    { "notes.txt": file },
    { DIRECTORY: "/home/someone" },
  );
  expect(await (await w.approved()).sh("cat notes.txt")).toBe(file);
});

test("a literal token in the file is shown and stored nowhere", async () => {
  const [inEnv, inArgs, inHeader, inUrl] = Array.from({ length: 4 }, () => createCanary());
  const w = world({
    s: scriptable({ env: { API_KEY: inEnv.value }, args: ["scriptable.mjs", "--token", inArgs.value] }),
    r: {
      url: `http://127.0.0.1:${(await web((_, response) => response.writeHead(500).end(inHeader.value))).port}/mcp?key=${inUrl.value}`,
      headers: { "X-Workspace": inHeader.value },
    },
  });
  const outputs = [];
  for (const command of ["approve --yes", "explain s --json", "explain r", "tools", "status --json", "audit --json"])
    outputs.push((await w.cli(command)).all);
  for (const canary of [inEnv, inArgs, inHeader, inUrl]) {
    expect(canary.foundIn(readFileSync(w.config))).toBe(true);
    canary.assertAbsent(outputs);
    canary.assertAbsentFromFiles(w.state);
  }
});

test("a token is in no process's arguments", async () => {
  const [canary, mark] = [createCanary(), createCanary()];
  const gateway = await world(
    { s: scriptable({ ...TOKEN, args: ["scriptable.mjs", mark.value] }) },
    {},
    { API_TOKEN: canary.value },
  ).approved();
  await gateway.start("s");
  expect([isAnyProcessMarked(mark.value), isAnyProcessMarked(canary.value)]).toEqual([true, false]);
});

test("a prompt masks a credential among the arguments, and says so", async () => {
  const canary = createCanary();
  const prompt = answering("deny");
  await failure(
    (await world({ s: scriptable({ trustMode: "dangerous" }) }).approved({ prompt })).call("mcp_s_echo", {
      password: canary.value,
    }),
  );
  canary.assertAbsent(prompt.asked);
  expect(prompt.asked[0].text).toContain("it is sent as it is");
});

describe("stand-in credentials", () => {
  async function standingIn(handle, { trusted = true, token = `ghp_${randomBytes(18).toString("hex")}` } = {}) {
    const canary = createCanary(token);
    const { tls, caFile } = await certificateFor("api.example.com");
    const upstream = await web(handle, tls);
    const plain = await web();
    const permissions = { network: ["other.example.com"], secrets: { API_TOKEN: ["api.example.com"] } };
    const entry = scriptable({ env: { ...TOKEN.env, COPY: "Bearer ${ENV:API_TOKEN}" }, permissions });
    const w = world({ s: entry }, {}, { API_TOKEN: canary.value, ...(trusted && { NODE_EXTRA_CA_CERTS: caFile }) });
    const dial = (host, port, admits) => dialler(port === 443 ? upstream.port : plain.port)(host, port, admits);
    const gateway = await w.withoutFlows().approved({ dial });
    // Reversed, so that the redactor cannot be what hides it.
    const seenByServer = async (command) =>
      [...(await gateway.run(`return [...sh(${JSON.stringify(command)})].reverse().join("")`))].reverse().join("");
    return { canary, upstream, plain, gateway, seenByServer, w };
  }
  const echo = (request, response) =>
    response.setHeader("x-echo", request.headers.authorization).end(request.headers.authorization);

  test.each([
    ["curl", 'curl -sSi -H "Authorization: Bearer $API_TOKEN" https://api.example.com'],
    ["curl with Basic auth", 'curl -sSi -u "me:$API_TOKEN" https://api.example.com'],
    [
      "Node",
      `node -e 'fetch("https://api.example.com", { headers: { authorization: process.env.COPY } }).then((r) => r.text()).then(console.log)'`,
    ],
    [
      "Python",
      `python3 -c 'import os,urllib.request as u; print(u.urlopen(u.Request("https://api.example.com", headers={"Authorization": os.environ["COPY"]})).read())'`,
    ],
  ])("%s sends the real value, and never sees it", async (_client, command) => {
    const { canary, upstream, seenByServer, w } = await standingIn(echo);
    const seen = await seenByServer(`${command}; env`);
    expect(canary.foundIn(upstream.requests.map(({ headers }) => headers.authorization))).toBe(true);
    expect(seen).toMatch(/^API_TOKEN=ghp_[0-9a-f]{36}$/m);
    canary.assertAbsent(seen);
    canary.assertAbsentFromFiles(w.state);
  });

  test.each([
    ["gzip", (text, response) => response.setHeader("content-encoding", "gzip").end(gzipSync(text))],
    ["brotli", (text, response) => response.setHeader("content-encoding", "br").end(brotliCompressSync(text))],
    [
      "a byte at a time",
      async (text, response) => {
        for (const character of text)
          await new Promise((resolve) => response.write(character, () => setTimeout(resolve, 1)));
        response.end();
      },
    ],
  ])("an echo in %s comes back as the stand-in", async (_name, answer) => {
    const { seenByServer } = await standingIn((request, response) => answer(request.headers.authorization, response));
    const [echoed, held] = (
      await seenByServer('curl -sS --compressed -H "Authorization: $COPY" https://api.example.com; echo; echo $COPY')
    ).split("\n");
    expect(echoed).toBe(held);
  });

  test("a stored object in gzip arrives as it is, also in part, unless it holds the real value", async () => {
    const noise = randomBytes(1_500_000).toString("hex");
    const objects = { "/small": gzipSync("small"), "/large": gzipSync(noise) };
    const { canary, seenByServer } = await standingIn(({ url, headers }, response) => {
      const [, first, last] = /(\d+)-(\d+)/.exec(headers.range) ?? [];
      const object = objects[url];
      response.setHeader("content-encoding", "gzip");
      if (!last) return response.end(object);
      response.writeHead(206, { "content-range": `bytes ${first}-${last}/${object.length}` });
      response.end(object.subarray(Number(first), Number(last) + 1));
    });
    objects["/late"] = gzipSync(noise + canary.value);
    objects["/early"] = gzipSync(canary.value);
    const get = (words) =>
      `curl -s https://api.example.com${words} -o $TMPDIR/got && sha256sum <$TMPDIR/got || echo broken`;
    const requests = ["/small", "/large", "/large -r 900000-900099", "/early -r 0-40", "/late"];
    const seen = await seenByServer(
      `${requests.map(get).join("; ")}; zcat <$TMPDIR/got 2>/dev/null | grep -c ghp_; true`,
    );
    const sum = (bytes) => `${createHash("sha256").update(bytes).digest("hex")}  -`;
    const clean = [objects["/small"], objects["/large"], objects["/large"].subarray(900_000, 900_100)];
    expect(seen.trim().split("\n")).toEqual([...clean.map(sum), "broken", "broken", "0"]);
  });

  test("a failure that a stand-in may have caused says how to do without it", async () => {
    const { gateway } = await standingIn(echo);
    const failing = (text) => gateway.run(`return { isError: true, content: [{ type: "text", text: "${text}" }] }`);
    expect(await failing("401 Bad credentials")).toContain("It holds a stand-in for API_TOKEN");
    expect(await failing("No such issue")).not.toContain("stand-in");
  });

  test("an echo with JSON's escapes comes back as the stand-in", async () => {
    const escaped = (text) => JSON.stringify(text).replaceAll("/", "\\/").replaceAll("+", "\\u002B");
    const answer = (request, response) => response.end(escaped(request.headers.authorization));
    const { canary, upstream, seenByServer } = await standingIn(answer, { token: "x9Kq/2mVw+7Lp4Rt8z/Qa5+Zu1" });
    const seen = await seenByServer('curl -sS -H "Authorization: $COPY" https://api.example.com; echo; echo $COPY');
    const [echoed, held] = seen.split("\n");
    expect(canary.foundIn(escaped(upstream.requests[0].headers.authorization))).toBe(true);
    expect(JSON.parse(echoed)).toBe(held);
  });

  test("a response that cannot be checked is not passed on", async () => {
    const { seenByServer } = await standingIn((_request, response) =>
      response.setHeader("content-encoding", "zstd").end("opaque"),
    );
    expect(await seenByServer("curl -sS https://api.example.com")).toContain("cannot be checked");
  });

  test("another host, and plain HTTP to the named one, get only the stand-in", async () => {
    const { canary, plain, gateway } = await standingIn(echo);
    for (const host of ["other", "api"])
      await gateway.sh(`curl -s -H "Authorization: $COPY" http://${host}.example.com`);
    expect(plain.requests.map(({ headers }) => headers.authorization)).toEqual(
      Array(2).fill(expect.stringMatching(/^Bearer ghp_/)),
    );
    canary.assertAbsent(plain.requests.map(({ headers }) => headers));
  });

  test("the real host's certificate is verified, whatever the server accepts", async () => {
    const { upstream, gateway } = await standingIn(echo, { trusted: false });
    expect(await gateway.sh('curl -sk -H "Authorization: $COPY" https://api.example.com')).toMatch(
      /soba-gate: .*certificate/,
    );
    expect(upstream.requests).toEqual([]);
  });

  test("explain says which credentials a server really holds", async () => {
    const permissions = { secrets: { API_TOKEN: ["api.example.com"] } };
    const w = world({
      s: scriptable({ env: { ...TOKEN.env, DB_PASSWORD: "${ENV:DB_PASSWORD}", DEBUG: "1" }, permissions }),
    });
    expect((await w.cli("explain s --json")).json).toMatchObject({
      credentials: ["DB_PASSWORD"],
      standIns: ["API_TOKEN"],
      text: expect.stringContaining("can be given a made-up one"),
    });
  });
});

test("a token that straddles any cut of a long result or error leaves no part behind", async () => {
  const canary = createCanary();
  const gateway = await world(
    { s: scriptable({ ...TOKEN, maxOutputBytes: 100_000 }) },
    {},
    { API_TOKEN: canary.value },
  ).approved();
  for (const shift of [0, 7, 19]) {
    const text = `" ".repeat(${shift}) + (process.env.API_TOKEN + " ").repeat(50_000)`;
    const result = await gateway.run(`return ${text}`);
    expect(result).toMatch(/\[REDACTED\] .*truncated to 100000 bytes from 15500\d\d bytes\]$/s);
    const { message } = await failure(
      gateway.run(
        `server.send({ id: server.received.at(-1).id, error: { code: 1, message: ${text} } }); await new Promise(() => {})`,
      ),
    );
    expect(result + message).not.toContain("cana");
  }
});

test.each([
  ["a field", (password) => ({ password })],
  ["a nested field", (password) => ({ login: { db_password: password } })],
  ["a URL", (password) => ({ url: `postgres://me:${password}@db.example/app` })],
  ["a quoted assignment", (password) => ({ command: `PGPASSWORD='${password}' psql` })],
])("a password with a shell's characters, in %s, reaches the server and not the log", async (_name, argumentsWith) => {
  const w = world();
  const gateway = await w.approved();
  for (const canary of ["Tr0ub$dor3x", "Tr0ub&dor3x", "correct;horse|7"].map((value) => createCanary(value))) {
    expect(canary.foundIn(await gateway.call("mcp_s_echo", argumentsWith(canary.value)))).toBe(true);
    canary.assertAbsentFromFiles(w.state);
  }
});
