/** The shape of `.soba/mcp.json`, after `spellings.ts` has made it canonical. Editors get a JSON Schema made from it. */
import * as z from "zod/mini";
import { TRUST_MODES } from "../entry.js";
import { expand, namesIn } from "../placeholders.js";
import { headerNameProblem, isHeaderValue, urlProblem } from "./http.js";
import { FLOW_SETTINGS, labelsSchema, requestsSchema, ruleSchema } from "./limiting.js";

const SERVER_ID = /^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$/;
export const VARIABLE_NAME = /^[A-Za-z_]\w*$/;

const about = <T extends z.ZodMiniType>(description: string, schema: T): T => {
  z.globalRegistry.add(schema, { description });
  return schema;
};
const rule = (problemOf: (value: string) => string | undefined): z.core.$ZodCheck<string> =>
  z.refine<string>((value) => problemOf(value) === undefined, { error: ({ input }) => problemOf(input as string) });

const text = z.string().check(z.refine((value) => !value.includes("\0"), "A NUL character is not allowed."));
const filled = text.check(z.regex(/\S/, "This may not be blank."));
const words = z.array(filled);
const count = z.int().check(z.positive("This must be a positive whole number."));
const NOT_A_PORT = "A port is a number from 1 to 65535.";
const port = z.int(NOT_A_PORT).check(z.gte(1, NOT_A_PORT), z.lte(65_535, NOT_A_PORT));
const verdict = z.enum(["allow", "ask", "deny"]);
const hidden = filled.check(
  z.refine(
    (pattern) => !/^[!~]|(^|\/)\.\.(\/|$)/.test(pattern),
    '"hide" takes patterns inside the project. To open a file again, name it in "read".',
  ),
);
const variable = z.string().check(z.regex(VARIABLE_NAME, "Write the bare name of a variable, such as API_TOKEN."));
const headerName = z.string().check(rule(headerNameProblem));
const fixedUrl = text.check(rule(urlProblem));

/** A URL whose scheme, host or port comes from a variable is checked at start instead. */
const endpoint = filled.check(
  rule((url) => {
    const origin = /^(?:[a-z]+:\/\/)?[^/?#]*/i.exec(url)?.[0] ?? "";
    return namesIn(origin).length > 0 ? undefined : urlProblem(expand(url, () => "x"));
  }),
);

export const permissionsSchema = z.partial(
  z.strictObject({
    read: about("More paths that the server may read.", words),
    write: about('Paths that the server may change. "." is the whole project.', words),
    hide: about("Patterns of project files to hide, as in .gitignore.", z.array(hidden)),
    network: about('Hosts it may reach: "api.example.com", "*.example.com", "localhost:5432".', words),
    installNetwork: about("More hosts that its install may reach, such as where a script downloads a binary.", words),
    listen: about("Ports on which it may be reached from this machine, as a login's redirect needs.", z.array(port)),
    secrets: about(
      "Variables that it gets a stand-in for, and the hosts that get the real value.",
      z.record(variable, words),
    ),
    unixSockets: about("Let it create unix sockets. Browsers need this.", z.boolean()),
    sampling: about("Whether it may have your agent's model write text for it.", z.clone(verdict)),
    tools: about('Rules by tool name. "deny" and "ask" take * patterns.', z.record(filled, verdict)),
    rules: about("Ask or deny by a call's arguments.", z.array(ruleSchema)),
    requests: about("For each host, the only HTTP requests that it may be sent.", requestsSchema),
    onlyTools: about("Deny every tool that is not named here.", words),
  }),
);

export const projectGrantsSchema = z.pick(permissionsSchema, {
  read: true,
  write: true,
  network: true,
  installNetwork: true,
  listen: true,
});

export const limitsSchema = z.partial(z.strictObject({ memoryMb: count, processes: count, tmpMb: count }));

const scopes = z.optional(
  about(
    "The most that a login may ask for.",
    z.array(z.string().check(z.regex(/^[!#-[\]-~]+$/, "Write one scope per item."))),
  ),
);
const resource = z.optional(
  about(
    "What a token is asked for, if not the server's URL. With false, the parameter is left out.",
    z.union([z.literal(false), filled], { error: "Write false, or the resource in quotes." }),
  ),
);

export const authSchema = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("none") }),
  z.strictObject({ type: z.literal("bearerEnv"), env: variable }),
  z.strictObject({ type: z.literal("apiKeyEnv"), header: headerName, env: variable }),
  z.strictObject({
    type: z.literal("oauth"),
    clientId: z.optional(filled),
    clientSecretEnv: z.optional(variable),
    clientMetadataUrl: z.optional(fixedUrl),
    scopes,
    resource,
    assumePkce: z.optional(about("For a provider that has PKCE, and does not say so.", z.boolean())),
    redirectUri: z.optional(
      text.check(
        z.regex(
          /^http:\/\/(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(\/[^#\s]*)?$/,
          "This must be an http URL on localhost.",
        ),
      ),
    ),
  }),
  z
    .strictObject({
      type: z.literal("clientCredentials"),
      clientId: filled,
      clientSecretEnv: z.optional(variable),
      privateKeyEnv: z.optional(variable),
      keyId: z.optional(filled),
      issuer: z.optional(fixedUrl),
      scopes,
      resource,
    })
    .check(
      z.refine(
        ({ clientSecretEnv, privateKeyEnv }) => !clientSecretEnv !== !privateKeyEnv,
        'This needs one of "clientSecretEnv" and "privateKeyEnv".',
      ),
    ),
]);

const common = {
  id: z.optional(
    z
      .string()
      .check(
        z.regex(
          SERVER_ID,
          "An id is up to 64 letters, digits, dots, underscores and hyphens, and starts with a letter or digit.",
        ),
      ),
  ),
  name: z.optional(filled),
  trustMode: z._default(
    about("Sets the defaults and the ceiling of what the server may do.", z.enum(TRUST_MODES)),
    "normal",
  ),
  enabled: z._default(z.boolean(), true),
  timeoutMs: z.optional(about("A hard limit for each call. Without it, progress keeps a call alive.", z.clone(count))),
  startupTimeoutMs: z.optional(about("How long the handshake and a listing may take.", z.clone(count))),
  maxOutputBytes: z.optional(count),
  pinTools: z._default(about("Withhold tools that change until they are approved.", z.boolean()), true),
  labels: z.optional(about('What its calls are, for "flows": for all tools, or by tool.', labelsSchema)),
  permissions: z._default(permissionsSchema, {}),
};

export const stdioSchema = z.object({
  ...common,
  transport: z._default(z.literal("stdio"), "stdio"),
  command: about("The program to run. There is no shell.", filled),
  args: z._default(z.array(text), []),
  env: z._default(z.record(z.string().check(z.regex(/^[^=\0]+$/, "This is not a variable name.")), text), {}),
  cwd: z._default(filled, "."),
  limits: z._default(limitsSchema, {}),
  projects: z.optional(
    about(
      "For one of your own servers: more grants, each for the project at that full path.",
      z.record(z.string().check(z.regex(/^\//, "Give the project's full path.")), projectGrantsSchema),
    ),
  ),
});

export const remoteSchema = z.object({
  ...common,
  transport: z._default(z.enum(["streamableHttp", "sse"]), "streamableHttp"),
  url: endpoint,
  headers: z._default(
    z.record(
      headerName,
      z.string().check(z.refine(isHeaderValue, "A header holds no line break, NUL or text beyond Latin-1.")),
    ),
    {},
  ),
  auth: z._default(authSchema, { type: "none" }),
});

export const settingsSchema = z.object({
  version: z.optional(z.literal(1)),
  flows: z.optional(
    about("What a call that acts meets, once the agent has read untrusted text.", z.enum(FLOW_SETTINGS)),
  ),
  credentialHelper: z.optional(
    about(
      "In your own file only: a command that keeps credentials, in place of the OS keychain.",
      z.array(filled).check(z.minLength(1, "Name the program, and then any arguments.")),
    ),
  ),
  redact: z.optional(z.strictObject({ pii: z.optional(about("Also mask personal data.", z.boolean())) })),
});

export function jsonSchema(): object {
  const entry = z.union([stdioSchema, remoteSchema]);
  const servers = z.optional(z.union([z.record(z.string(), entry), z.array(entry)]));
  const file = z.extend(settingsSchema, { servers, mcpServers: servers });
  return {
    title: ".soba/mcp.json",
    allowTrailingCommas: true,
    ...z.toJSONSchema(file, { io: "input", target: "draft-7" }),
  };
}
