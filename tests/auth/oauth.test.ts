import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";
import { expect, test } from "vitest";
import { challengeIn } from "../../src/auth/challenge.js";
import { createCanary } from "../../src/testing/index.js";
import { memoryStore, privateKeyring } from "../support/keyring.js";
import { web } from "../support/listeners.js";
import { protectedServer, remoteServer, sendJson } from "../support/remote.js";
import { failure, textOf, world } from "../support/world.js";

/** Follows redirects with cookies, and submits oidc-provider's login and consent pages. */
async function browse(link, stopAtCallback = false) {
  const cookies = new Map();
  for (let url = link, body: URLSearchParams | undefined; ; ) {
    if (stopAtCallback && new URL(url).pathname === "/callback") return url;
    const response = await fetch(url, {
      method: body ? "POST" : "GET",
      body,
      redirect: "manual",
      headers: { cookie: [...cookies.values()].join("; ") },
    });
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    const prompt = /name="prompt" value="(\w+)"/.exec(await response.text())?.[1];
    body = prompt && new URLSearchParams({ prompt, login: "user", password: "any" });
    if (!prompt && !response.headers.has("location")) return undefined;
    url = new URL(response.headers.get("location") ?? url, url).href;
  }
}

test("oidc-provider and gnome-keyring: log in, call, refresh once among five processes, log out, and leave no trace", async () => {
  const keyring = await privateKeyring();
  const issuer = await web((request, response) => provider.callback()(request, response));
  const provider = new Provider(issuer.origin, {
    scopes: ["openid", "offline_access", "read"],
    features: {
      registration: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: { getResourceServerInfo: () => ({ scope: "read", accessTokenFormat: "opaque" }) },
    },
    rotateRefreshToken: true,
  });
  const issued = [];
  const grants = [];
  provider.on("grant.success", ({ oidc: { params }, body }) => {
    grants.push(params.grant_type);
    issued.push(body.access_token, body.refresh_token, params.code, params.code_verifier);
  });
  const remote = await protectedServer(
    () => issuer.origin,
    async (token) => Boolean(token && (await provider.AccessToken.find(token))),
    ["read"],
  );
  const w = world({ r: { url: remote.url, auth: { type: "oauth" } } }, {}, { ...keyring.variables, BROWSER: "true" });
  const outputs = [];
  const cli = async (command) => {
    const outcome = await w.cli(command);
    outputs.push(outcome.all);
    return outcome;
  };

  await cli("approve --yes");
  expect(await cli("call r ping")).toMatchObject({ code: 4, stderr: expect.stringContaining("auth login r") });
  // As over SSH: the browser cannot reach the callback, so the user pastes where it was sent.
  const login = w.spawn(["auth", "login", "r"]);
  const [shown] = await once(login.stderr, "data");
  login.stdin.write(`${await browse(/http\S+/.exec(shown)[0], true)}\n`);
  outputs.push(await text(login.stdout));
  expect(outputs.at(-1)).toBe("Logged in to r.\n");
  expect((await cli("call r ping")).stdout).toBe("pong\n");

  await (await provider.AccessToken.find(issued[0])).destroy();
  const calls = await Promise.all(Array.from({ length: 5 }, () => cli("call r ping")));
  expect([calls.map(({ code }) => code), grants]).toEqual([
    [0, 0, 0, 0, 0],
    ["authorization_code", "refresh_token"],
  ]);
  expect((await cli("auth status r --json")).json.state).toBe("logged_in");

  expect(await provider.RefreshToken.find(issued[5])).toBeDefined();
  expect((await cli("auth logout r --json")).json).toMatchObject({ loggedOut: true, revoked: true });
  expect(await provider.RefreshToken.find(issued[5])).toBeUndefined();
  expect((await cli("call r ping")).code).toBe(4);
  await cli("audit --json");
  for (const canary of [...issued.filter(Boolean), ...remote.sessions.keys()].map(createCanary)) {
    canary.assertAbsent(outputs);
    canary.assertAbsentFromFiles(w.root, keyring.home);
  }
});

/** An authorization server with the quirks of real ones, and refresh tokens that work once. */
async function authorizationServer(metadata = {}) {
  const self = { authorizations: [], grants: [], access: new Map(), refresh: new Map(), expiresIn: 3_600 };
  const listener = await web(async (request, response) => {
    const { origin } = listener;
    const { pathname, searchParams: query } = new URL(request.url, origin);
    const form = new URLSearchParams(await text(request));
    if (self.intercept?.(pathname, response)) return;
    if (pathname === "/register")
      return sendJson(response, { client_id: "registered", client_secret: null, scope: "" });
    if (pathname === "/authorize") {
      self.authorizations.push(Object.fromEntries(query));
      const back = new URLSearchParams({ code: randomUUID(), state: query.get("state"), ...self.extraParameters });
      return response.writeHead(302, { location: `${query.get("redirect_uri")}?${back}` }).end();
    }
    if (pathname !== "/token") {
      const endpoints = {
        authorization_endpoint: `${origin}/authorize`,
        token_endpoint: `${origin}/token`,
        registration_endpoint: `${origin}/register`,
      };
      return sendJson(response, {
        issuer: origin,
        ...endpoints,
        code_challenge_methods_supported: ["S256"],
        ...metadata,
      });
    }
    self.grants.push({ ...Object.fromEntries(form), authorization: request.headers.authorization });
    if (self.tokenReply) return sendJson(response, ...self.tokenReply);
    const scope = form.has("code")
      ? (self.authorizations.at(-1).scope ?? "")
      : self.refresh.get(form.get("refresh_token"));
    if (scope === undefined) return sendJson(response, { error: "invalid_grant" }, 400);
    self.refresh.delete(form.get("refresh_token"));
    const [access_token, refresh_token] = [randomUUID(), randomUUID()];
    self.access.set(access_token, scope);
    self.refresh.set(refresh_token, scope);
    sendJson(response, {
      access_token,
      refresh_token,
      token_type: "user",
      expires_in: String(self.expiresIn),
      scope: null,
      id_token: "",
    });
  });
  return Object.assign(self, listener);
}

async function account({ auth = {}, metadata = {}, accepts = undefined, variables = {} } = {}) {
  const current = { issuer: await authorizationServer(metadata) };
  const { issuer } = current;
  const remote = await protectedServer(
    () => current.issuer.origin,
    (token, body) => current.issuer.access.has(token) && (accepts?.(issuer.access.get(token), body) ?? true),
    ["read", "admin"],
  );
  const credentialStore = memoryStore();
  const w = world({ r: { url: remote.url, auth: { type: "oauth", ...auth } } }, {}, variables);
  const open = (browser = (url) => browse(url)) => w.approved({ credentialStore, browser });
  const gateway = await open();
  const ping = async () => textOf(await gateway.call("mcp_r_ping"));
  return {
    current,
    issuer,
    remote,
    w,
    open,
    gateway,
    credentialStore,
    ping,
    login: () => gateway.command("/mcp auth login r"),
  };
}

test.each(["rejected", "expired"])("three parallel calls that meet one %s token refresh it once", async (how) => {
  const { issuer, login, ping } = await account();
  if (how === "expired") issuer.expiresIn = 1.5;
  await login();
  issuer.expiresIn = 3_600;
  await ping();
  if (how === "expired") await new Promise((resolve) => setTimeout(resolve, 1_100));
  else issuer.access.clear();
  expect(await Promise.all([ping(), ping(), ping()])).toEqual(["pong", "pong", "pong"]);
  expect(issuer.grants.map(({ grant_type }) => grant_type)).toEqual(["authorization_code", "refresh_token"]);
});

test("a provider's outage keeps the login, and a dead grant asks for a new one", async () => {
  const { issuer, gateway, login, ping } = await account();
  await login();
  issuer.access.clear();
  issuer.tokenReply = [{ error: "temporarily_unavailable" }, 503];
  await failure(ping());
  issuer.tokenReply = undefined;
  expect(await ping()).toBe("pong");
  issuer.access.clear();
  issuer.refresh.clear();
  expect((await failure(ping())).code).toBe("login_required");
  expect((await gateway.command("/mcp status")).text).toMatch(/degraded.*Run \/mcp auth login r/s);
});

test("configured scopes are a ceiling, also against a step-up", async () => {
  const needsAdmin = (scope, body) => body.method !== "tools/call" || scope.includes("admin") || "admin";
  const { issuer, login, ping } = await account({ auth: { scopes: ["read"] }, accepts: needsAdmin });
  await login();
  expect(await failure(ping())).toMatchObject({
    code: "insufficient_scope",
    hint: expect.stringContaining("add admin to auth.scopes"),
  });
  await login();
  expect(issuer.authorizations.map(({ scope }) => scope)).toEqual(["read", "read"]);
});

test("with no ceiling, a step-up adds the scope at the next login", async () => {
  const { issuer, login, ping } = await account({
    accepts: (scope, body) => body.method !== "tools/call" || scope.includes("write") || "write",
  });
  await login();
  await failure(ping());
  await login();
  expect([await ping(), issuer.authorizations.at(-1).scope]).toEqual(["pong", "read admin write"]);
});

test.each([
  [{ registration_endpoint: null }, "auth.clientId"],
  [{ code_challenge_methods_supported: ["plain"] }, "S256"],
  [{ authorization_endpoint: "javascript:alert(1)" }, "not a plain https URL"],
  [{ issuer: "https://other.example.com" }, "another issuer"],
])("metadata with %j stops the login before the browser", async (metadata, cause) => {
  const { issuer, login } = await account({ metadata });
  expect(await login()).toMatchObject({ ok: false, text: expect.stringContaining(cause) });
  expect(issuer.authorizations).toEqual([]);
});

test("a fixed redirectUri is used verbatim, and a busy port is named", async () => {
  const busy = await web();
  const redirectUri = `http://localhost:${busy.port}/Back`;
  const { issuer, login } = await account({ auth: { redirectUri } });
  expect((await login()).text).toContain(`Port ${busy.port} of auth.redirectUri is in use`);
  await once(busy.server.close(), "close");
  expect((await login()).ok).toBe(true);
  expect([issuer.authorizations[0].redirect_uri, issuer.grants[0].redirect_uri]).toEqual([redirectUri, redirectUri]);
});

test("a callback with the wrong state is ignored, and one from the wrong issuer is refused", async () => {
  const { issuer, open } = await account();
  const gateway = await open(async (url) => {
    expect((await fetch(`${new URL(url).searchParams.get("redirect_uri")}?code=forged&state=guess`)).status).toBe(400);
    await browse(url);
  });
  expect((await gateway.command("/mcp auth login r")).ok).toBe(true);
  issuer.extraParameters = { iss: "https://other.example.com" };
  expect((await gateway.command("/mcp auth login r")).text).toContain('"iss"');
  expect(issuer.grants.map(({ code }) => code)).toEqual([expect.not.stringContaining("forged")]);
});

test("a new URL gets none of the old tokens, even through a variable", async () => {
  const { issuer, w, remote, open } = await account();
  const other = await protectedServer(
    () => issuer.origin,
    (token) => issuer.access.has(token),
  );
  w.configure({ r: { url: "${ENV:URL}", auth: { type: "oauth" } } });
  w.env.URL = remote.url;
  await (await open()).command("/mcp auth login r");
  await (await open()).start("r");
  w.env.URL = other.url;
  expect((await failure((await open()).start("r"))).code).toBe("login_required");
  expect(other.requests.filter(({ headers }) => headers.authorization)).toEqual([]);
});

test("a new issuer gets neither the refresh token nor the client secret", async () => {
  const secret = "s3cr3t-with_marks.";
  const { current, issuer, gateway, login, ping } = await account({
    auth: { clientId: "my-app", clientSecretEnv: "SECRET" },
    variables: { SECRET: secret },
  });
  await login();
  expect(issuer.grants[0].authorization).toBe(`Basic ${btoa(`my-app:${secret}`)}`);
  current.issuer = await authorizationServer();
  expect((await failure(ping())).code).toBe("login_required");
  expect((await login()).text).toContain("auth logout r");
  expect(current.issuer.grants).toEqual([]);
  await gateway.command("/mcp auth logout r");
  expect((await login()).ok).toBe(true);
});

test("a faulty token response is reported without its tokens", async () => {
  const canary = createCanary();
  const { issuer, login } = await account();
  issuer.tokenReply = [{ refresh_token: canary.value, access_token: 7 }];
  const result = await login();
  expect(result.ok).toBe(false);
  canary.assertAbsent(result);
});

test("a host with no browser says so, and the CLI with no keychain exits 6 before the browser", async () => {
  const { w, issuer } = await account();
  expect((await (await w.open()).command("/mcp auth login r")).data.error.code).toBe("login_unavailable");
  expect([(await w.cli("auth login r")).code, issuer.requests]).toEqual([6, []]);
});

test("the CLI opens the link with no shell, through BROWSER or else the desktop's opener", async () => {
  const keyring = await privateKeyring();
  const { w } = await account({ variables: keyring.variables });
  const script = `#!${process.execPath}\nfetch(process.argv.at(-1))`;
  writeFileSync(join(w.root, "www-browser"), script, { mode: 0o755 });
  for (const env of [{ BROWSER: join(w.root, "www-browser") }, { PATH: `${w.root}:${w.env.PATH}` }]) {
    expect(await w.cli("auth login r", { env })).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/^To log in[^(]*:\n$/),
    });
  }
});

test("metadata for another resource stops the login before the browser", async () => {
  const { issuer, remote, login } = await account();
  const { url } = remote;
  remote.url = "https://other.example.com/mcp";
  expect([(await login()).text, issuer.requests]).toEqual([expect.stringContaining("another resource"), []]);
  remote.url = url;
  expect((await login()).ok).toBe(true);
});

const replying =
  (status, body, headers = {}) =>
  (response) =>
    response.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body));

test.each([
  ["200 bad_refresh_token", replying(200, { error: "bad_refresh_token" }), false],
  ["a form", replying(200, "error=bad_refresh_token&error_description=It+expired"), false],
  ["400 unauthorized_client", replying(400, { error: "unauthorized_client" }), false],
  ["403 with an error object", replying(403, { error: { code: 190 } }), false],
  ["a bare 401", replying(401, ""), false],
  ["500 invalid_grant", replying(500, { error: "invalid_grant" }), true],
  ["429", replying(429, { error: "invalid_request" }), true],
  ["400 temporarily_unavailable", replying(400, { error: "temporarily_unavailable" }), true],
  ["a firewall's page", replying(403, "<html>Blocked</html>"), true],
  ["a portal's page", replying(200, "<html>Sign in</html>"), true],
  ["a lost connection", (response) => response.destroy(), true],
])("a refresh that is answered with %s", async (_name, reply, kept) => {
  const { issuer, open, login, ping } = await account();
  await login();
  issuer.access.clear();
  issuer.intercept = (_path, response) => reply(response);
  const { code } = await failure(ping());
  const { state } = (await (await open()).command("/mcp auth status r")).data;
  expect([code === "login_required", state]).toEqual([!kept, kept ? "logged_in" : "login_required"]);
  issuer.intercept = undefined;
  if (!kept) await login();
  expect(await ping()).toBe("pong");
});

test("tokens may come as a form", async () => {
  const { issuer, login, ping } = await account();
  issuer.access.set("issued-as-a-form", "");
  issuer.intercept = (path, response) =>
    path === "/token" && response.end("access_token=issued-as-a-form&expires_in=60&scope=");
  await login();
  expect(await ping()).toBe("pong");
});

/** A server that refuses only calls, with `challenge`, and serves `pages` by path. */
async function discoverable(pages, challenge = "Bearer", path = "/mcp") {
  const issuer = await authorizationServer();
  const remote = await remoteServer({
    intercept({ url, headers }, response, body) {
      const about = (servers = []) =>
        replying(200, { resource: remote.origin, authorization_servers: [...servers, issuer.origin] });
      if (!url.endsWith("/mcp") || url.includes(".well-known")) (pages(about)[url] ?? replying(404, ""))(response);
      else if (body?.method === "tools/call" && !issuer.access.has(headers.authorization?.slice(7)))
        replying(401, "", { "www-authenticate": challenge })(response);
    },
  });
  const credentialStore = memoryStore();
  const w = world({ r: { url: `\${ENV:ORIGIN}${path}`, auth: { type: "oauth" } } }, {}, { ORIGIN: remote.origin });
  const open = () => w.approved({ credentialStore, browser: (url) => browse(url) });
  const login = async () => (await (await open()).command("/mcp auth login r")).text;
  return { issuer, remote, w, login, ping: async () => textOf(await (await started(open)).call("mcp_r_ping")) };
}

async function started(open) {
  const gateway = await open();
  await gateway.start("r");
  return gateway;
}

const WELL_KNOWN = "/.well-known/oauth-protected-resource";

test.each([
  [
    "a redirect to another site",
    (response) => replying(302, "", { location: `http://localhost:${response.socket.localPort}/sso` })(response),
  ],
  ["other JSON", replying(200, { status: "ok" })],
  [
    "another party's metadata",
    replying(200, { resource: "https://other.example.com", issuer: "https://other.example.com" }),
  ],
  ["a huge page", replying(200, "x".repeat(1_100_000))],
  ["a lost connection", (response) => response.destroy()],
])("discovery goes on past %s", async (_name, reply) => {
  const { issuer, login, ping } = await discoverable((about) => ({
    [`${WELL_KNOWN}/mcp`]: reply,
    [WELL_KNOWN]: about(),
  }));
  issuer.intercept = (path, response) => path.endsWith("/oauth-authorization-server") && reply(response);
  expect([await login(), await ping()]).toEqual([expect.stringContaining("Logged in"), "pong"]);
});

test("the first authorization server that can be used is the one used", async () => {
  const unusable = [
    "not a URL",
    (await web((_request, response) => response.destroy())).origin,
    (await authorizationServer({ code_challenge_methods_supported: [] })).origin,
    (await authorizationServer({ registration_endpoint: null })).origin,
  ];
  const { login, ping } = await discoverable((about) => ({ [WELL_KNOWN]: about(unusable) }));
  expect([await login(), await ping()]).toEqual([expect.stringContaining("Logged in"), "pong"]);
});

test("metadata that only a call's 401 names is used by a later login, to that server alone", async () => {
  const challenge = ['Basic realm="proxy"', 'Bearer resource_metadata="/about"'];
  const { w, remote, login, ping } = await discoverable((about) => ({ "/about": about() }), challenge);
  expect(await login()).toContain("no OAuth metadata");
  expect((await failure(ping())).code).toBe("login_required");
  expect([await login(), await ping()]).toEqual([expect.stringContaining("Logged in"), "pong"]);
  w.env.ORIGIN = (await web()).origin;
  await login();
  expect(remote.requests.filter(({ url }) => url === "/about")).toHaveLength(1);
});

test("a metadata URL that repeats a secret is not written down", async () => {
  const canary = createCanary();
  const { w, ping } = await discoverable(
    () => ({}),
    `Bearer resource_metadata="/about/${canary.value}"`,
    "/${ENV:API_KEY}/mcp",
  );
  w.env.API_KEY = canary.value;
  expect((await failure(ping())).code).toBe("login_required");
  canary.assertAbsentFromFiles(w.state);
});

test.each([
  [
    'Negotiate YWJj==, Basic realm="a, Bearer scope=no", bearer Scope = "a b",error=x',
    { scopes: ["a", "b"], error: "x" },
  ],
  [
    'DPoP scope="no", resource_metadata="https://a.example/m", Bearer',
    { scopes: [], metadataUrl: "https://a.example/m" },
  ],
  ['Bearer error_description="not \\"scope=no\\"", required_scope="no", scope=a', { scopes: ["a"], error: undefined }],
  [
    "Bearer resource_metadata=https://a.example/m?x=1, scope=a",
    { scopes: ["a"], metadataUrl: "https://a.example/m?x=1" },
  ],
])("the challenge %s is read", (header, expected) => {
  const response = new Response(null, { headers: { "www-authenticate": header } });
  expect(challengeIn(response, "https://mcp.example.com/mcp")).toMatchObject(expected);
});

test.each(Object.keys(process.env).filter((name) => name.startsWith("TEST_BUN")))(
  "under %s, a login and a call work",
  async (name) => {
    const { w } = await account({ variables: (await privateKeyring()).variables });
    const options = { runtime: process.env[name], env: { BROWSER: join(w.root, "browser") } };
    writeFileSync(options.env.BROWSER, `#!${process.execPath}\nfetch(process.argv.at(-1))`, { mode: 0o755 });
    expect(await w.cli("auth login r", options)).toMatchObject({ code: 0 });
    expect(await w.cli("call r ping", options)).toMatchObject({ stdout: "pong\n" });
  },
);

test("a provider that does not list PKCE, or refuses the resource, is told with the key that cures it", async () => {
  const metadata = { code_challenge_methods_supported: undefined };
  expect((await (await account({ metadata })).login()).text).toContain('"assumePkce": true');
  const plainOnly = await account({
    metadata: { code_challenge_methods_supported: ["plain"] },
    auth: { assumePkce: true },
  });
  expect((await plainOnly.login()).text).toContain("does not offer PKCE");
  const refusing = await account();
  refusing.issuer.extraParameters = { error: "invalid_target" };
  expect((await refusing.login()).text).toContain('"resource": false');

  const auth = { assumePkce: true, resource: false, redirectUri: "http://127.0.0.1:0/oauth/callback" };
  const { issuer, login, ping } = await account({ metadata, auth });
  await login();
  issuer.access.clear();
  expect(await ping()).toBe("pong");
  expect([...issuer.authorizations, ...issuer.grants].map((each) => "resource" in each)).toEqual([false, false, false]);
  expect(issuer.authorizations[0]).toMatchObject({
    code_challenge_method: "S256",
    redirect_uri: expect.stringMatching(/^http:\/\/127.0.0.1:[1-9]\d+\/oauth\/callback$/),
  });
});

test.each(["clientSecretEnv", "privateKeyEnv"])(
  "client credentials by %s need no keychain, are renewed, and go to one provider",
  async (key) => {
    const canary = createCanary();
    const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    const proof =
      key === "privateKeyEnv"
        ? { token_endpoint_auth_method: "private_key_jwt", jwks: { keys: [publicKey.export({ format: "jwk" })] } }
        : { client_secret: canary.value };
    const issuer = await web((request, response) => provider.callback()(request, response));
    const provider = new Provider(issuer.origin, {
      clients: [
        { client_id: "robot", grant_types: ["client_credentials"], redirect_uris: [], response_types: [], ...proof },
      ],
      features: {
        clientCredentials: { enabled: true },
        resourceIndicators: { getResourceServerInfo: () => ({ scope: "read", accessTokenFormat: "opaque" }) },
      },
    });
    const issued = [];
    provider.on("grant.success", ({ body }) => issued.push(body.access_token));
    const state = { origin: issuer.origin, revoked: 0 };
    const remote = await protectedServer(
      () => state.origin,
      (token) => issued.slice(state.revoked).includes(token),
      ["read"],
    );
    const PROOF = key === "privateKeyEnv" ? privateKey.export({ type: "pkcs1", format: "pem" }) : canary.value;
    const w = world(
      { r: { url: remote.url, auth: { type: "clientCredentials", clientId: "robot", [key]: "PROOF" } } },
      {},
      { PROOF },
    );
    const gateway = await w.approved();
    const ping = async () => textOf(await gateway.call("mcp_r_ping"));
    expect([await ping(), gateway.status().servers[0].auth]).toEqual([
      "pong",
      { type: "clientCredentials", state: "configured" },
    ]);
    state.revoked = 1;
    expect([await Promise.all([ping(), ping(), ping()]), issued.length]).toEqual([["pong", "pong", "pong"], 2]);

    const other = await authorizationServer();
    state.origin = other.origin;
    const { stderr } = await w.cli("call r ping");
    expect([stderr, other.grants]).toEqual([expect.stringContaining(`belongs to ${issuer.origin}`), []]);
    canary.assertAbsentFromFiles(w.root);
  },
);
