// The client that the conformance suite runs: a small host on the public API, with a user who agrees to everything.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { openGateway } from "soba-gate";

const LOGIN_NEEDED = ["login_required", "insufficient_scope"];
const MOST_LOGINS = 3;

const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const directory = mkdtempSync(join(tmpdir(), "soba-gate-conformance-client-"));
const client = { clientId: context.client_id, clientSecretEnv: context.client_secret && "CLIENT_SECRET" };
const auth = process.env.MCP_CONFORMANCE_SCENARIO?.includes("client-credentials")
  ? { type: "clientCredentials", ...client, privateKeyEnv: context.private_key_pem && "PRIVATE_KEY" }
  : { type: "oauth", clientMetadataUrl: "https://conformance-test.local/client-metadata.json", ...client };
mkdirSync(join(directory, ".soba"));
writeFileSync(
  join(directory, ".soba/mcp.json"),
  JSON.stringify({ servers: { subject: { url: process.argv.at(-1), auth } } }),
);

const keychain = new Map();
const gateway = await openGateway({
  projectRoot: directory,
  env: {
    HOME: join(directory, "home"),
    SOBA_GATE_HOME: join(directory, "state"),
    CLIENT_SECRET: context.client_secret,
    PRIVATE_KEY: context.private_key_pem,
  },
  credentialStore: {
    get: async (key) => keychain.get(key),
    set: async (key, value) => void keychain.set(key, value),
    delete: async (key) => void keychain.delete(key),
  },
  prompt: () => "always",
  elicit: ({ requestedSchema }) => ({
    action: "accept",
    content: samples(requestedSchema, (field) => field.default === undefined),
  }),
  browser: (url) => fetch(url),
});

let logins = 0;
try {
  await gateway.approve("subject");
  await loggedIn(() => gateway.start("subject"));
  const calls =
    context.toolCalls ??
    gateway.tools().map(({ tool, inputSchema }) => ({ name: tool, arguments: samples(inputSchema) }));
  for (const call of calls) {
    await loggedIn(() => gateway.call({ server: "subject", tool: call.name }, call.arguments)).catch(console.error);
  }
} catch (error) {
  console.error(error);
  process.exitCode = 1;
} finally {
  await gateway.close();
  rmSync(directory, { recursive: true });
}

async function loggedIn(work) {
  try {
    return await work();
  } catch (error) {
    if (!LOGIN_NEEDED.includes(error.code) || ++logins > MOST_LOGINS) throw error;
    const { ok, text } = await gateway.command("/mcp auth login subject");
    if (!ok) throw new Error(text);
    return loggedIn(work);
  }
}

function samples({ properties = {} }, wanted = () => true) {
  const values = { number: 2, integer: 2, boolean: true, string: "sample" };
  return Object.fromEntries(
    Object.entries(properties)
      .filter(([, field]) => wanted(field))
      .map(([name, field]) => [name, values[field.type]]),
  );
}
