// The first program on the machine. It starts a keyring and the peers, then runs what it is sent.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const ORIGIN = "http://127.0.0.1:7000";
const [GRANTED_PORT, OTHER_PORT, PROXY_PORT] = [7001, 7002, 7003];
const env = {
  PATH: "/machine/node/bin:/usr/bin:/bin",
  HOME: "/machine/home",
  DBUS_SESSION_BUS_ADDRESS: "unix:path=/machine/bus",
  HTTP_PROXY: `http://127.0.0.1:${PROXY_PORT}`,
  BROWSER: "true",
  SOBA_GATE_AUDIT_DAYS: "36500",
  DATABASE_URL: "postgresql://postgres:postgres@localhost/app",
  UNRELATED: "a variable that no entry names",
};

const run = (command, args, input = "") =>
  new Promise((resolve) => {
    const child = execFile(command, args, { env }, (_, stdout, stderr) =>
      resolve({ code: child.exitCode, stdout, stderr }),
    );
    child.stdin.on("error", () => {}).end(input);
  });

function daemon(command, args) {
  const child = spawn(command, args, {
    env: { ...env, XDG_RUNTIME_DIR: "/machine" },
    stdio: ["pipe", "pipe", "ignore"],
  });
  process.on("exit", () => child.kill("SIGKILL"));
  return child;
}

async function startKeyring() {
  fs.writeFileSync(
    "/machine/bus.xml",
    `<busconfig><type>session</type><listen>${env.DBUS_SESSION_BUS_ADDRESS}</listen>
     <policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`,
  );
  const bus = daemon("dbus-daemon", ["--config-file=/machine/bus.xml", "--nofork", "--print-address"]);
  await once(bus.stdout, "data");
  daemon("gnome-keyring-daemon", ["--foreground", "--unlock", "--components=secrets"]).stdin.end("password");
  const ping = ["--print-reply", "--dest=org.freedesktop.secrets", "/", "org.freedesktop.DBus.Peer.Ping"];
  while ((await run("dbus-send", ping)).code !== 0) await sleep(50);
}

const FIRST_TOKENS = { access_token: "made-up-first-access", refresh_token: "made-up-first-refresh" };
const NEXT_TOKENS = { access_token: "made-up-next-access", refresh_token: "made-up-next-refresh" };

/** Remote servers, their authorization server, and a registry for whatever is in /machine/registry. */
async function answer(request, response) {
  const { pathname, searchParams: query } = new URL(request.url, ORIGIN);
  const body = await text(request);
  const json = (value, status = 200) =>
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(value));
  switch (pathname) {
    case "/.well-known/oauth-protected-resource/private":
      return json({ resource: `${ORIGIN}/private`, authorization_servers: [ORIGIN], scopes_supported: ["read"] });
    case "/.well-known/oauth-authorization-server":
      return json({
        issuer: ORIGIN,
        authorization_endpoint: `${ORIGIN}/authorize`,
        token_endpoint: `${ORIGIN}/token`,
        registration_endpoint: `${ORIGIN}/register`,
        code_challenge_methods_supported: ["S256"],
      });
    case "/register":
      return json({ client_id: "registered" }, 201);
    case "/authorize":
      return response
        .writeHead(302, { location: `${query.get("redirect_uri")}?code=made-up-code&state=${query.get("state")}` })
        .end();
    case "/token": {
      const form = new URLSearchParams(body);
      const refreshes =
        form.get("refresh_token") === FIRST_TOKENS.refresh_token && form.get("client_id") === "registered";
      const tokens = form.has("code") ? FIRST_TOKENS : refreshes && NEXT_TOKENS;
      return tokens ? json({ ...tokens, token_type: "Bearer", scope: "read" }) : json({ error: "invalid_grant" }, 400);
    }
    case "/open":
    case "/private": {
      if (request.method !== "POST") return response.writeHead(405).end();
      const { id, method, params } = JSON.parse(body);
      const token = request.headers.authorization?.slice("Bearer ".length);
      const valid = params?.arguments?.expire ? [NEXT_TOKENS] : [FIRST_TOKENS, NEXT_TOKENS];
      if (pathname === "/private" && !valid.some(({ access_token }) => access_token === token))
        return response.writeHead(401, { "www-authenticate": "Bearer" }).end();
      if (id === undefined) return response.writeHead(202).end();
      const result = {
        initialize: {
          protocolVersion: "2025-11-25",
          capabilities: { tools: {} },
          serverInfo: { name: "remote", version: "1" },
        },
        "tools/list": { tools: [{ name: "whoami", inputSchema: { type: "object" } }] },
        "tools/call": { content: [{ type: "text", text: token?.split("-")[2] ?? "nobody" }] },
      }[method];
      return json({ jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: "Not found" } }) });
    }
    default:
      if (!fs.existsSync(`/machine/registry${pathname}`)) return json({ error: "Not found" }, 404);
      return response.end(fs.readFileSync(`/machine/registry${pathname}`));
  }
}

const site = () => http.createServer((_request, response) => response.end("reached"));
const proxy = http.createServer().on("connect", (_request, client) => {
  const upstream = net.connect(OTHER_PORT, "127.0.0.1", () => client.write("HTTP/1.1 200 OK\r\n\r\n"));
  client
    .on("error", () => {})
    .pipe(upstream.on("error", () => {}))
    .pipe(client);
});
const listen = (server, port) => once(server.listen(port, "127.0.0.1"), "listening");

await Promise.all([
  startKeyring(),
  listen(http.createServer(answer), new URL(ORIGIN).port),
  listen(site(), GRANTED_PORT),
  listen(site(), OTHER_PORT),
  listen(proxy, PROXY_PORT),
]);
process.on("message", async ({ id, args, input }) =>
  process.send({ id, ...(await run(process.execPath, args, input)) }),
);
process.on("disconnect", () => process.exit());
process.send({ id: "ready" });
