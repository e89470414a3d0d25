/** Another host's entry as one of ours. Restrictions are kept; trust that an entry grants itself never is. */
import { isAbsolute, relative } from "node:path";
import { GateError } from "../../errors.js";
import { isFilledByProgram, isScript } from "../placeholders.js";
import { type Fields, type ForeignServer, record, words } from "./foreign.js";
import { convertPlaceholders, type Origin } from "./placeholders.js";

export interface Converted {
  readonly id: string;
  readonly entry: Fields;
  readonly notes: string[];
}

const SELF_GRANTED = ["trust", "trustMode", "autoApprove", "alwaysAllow", "permissions", "default_tools_approval_mode"];

export function convert(
  { name, fields, disabled }: ForeignServer,
  origin: Omit<Origin, "notes" | "movedAway">,
): Converted {
  const notes = SELF_GRANTED.filter((key) => fields[key] && fields[key] !== "safe" && fields[key] !== "normal").map(
    (key) => `"${key}" is left out: trust is yours to give.`,
  );
  if (fields.envFile) notes.push('"envFile" is not read: name each variable in "env".');
  const source: Origin = { ...origin, notes, movedAway: false };
  const text = (value: unknown): string => convertPlaceholders(String(value), source);
  const url = fields.httpUrl ?? fields.url ?? fields.serverUrl;
  const seconds = Number(fields.tool_timeout_sec);
  const timeout = seconds > 0 ? seconds * 1000 : Number(fields.timeoutMs ?? fields.timeout);
  if (timeout === 0 || (Number.isNaN(timeout) && (fields.timeoutMs ?? fields.timeout) !== undefined))
    notes.push("Its timeout is not a positive number, and is left out.");
  const startup = Number(
    fields.startupTimeoutMs ?? fields.startup_timeout_ms ?? Number(fields.startup_timeout_sec) * 1000,
  );
  const only =
    fields.includeTools ??
    fields.enabled_tools ??
    fields.enabledTools ??
    fields.allowedTools ??
    record(fields.permissions).onlyTools ??
    fields.tools;
  const denied = [fields.excludeTools, fields.disabled_tools, fields.disabledTools].flatMap(words);
  const rules = [
    ...Object.entries(record(record(fields.permissions).tools)).filter(([, verdict]) => verdict !== "allow"),
    ...denied.map((tool) => [tool, "deny"]),
  ];
  const permissions = {
    ...(rules.length > 0 && { tools: Object.fromEntries(rules) }),
    ...(Array.isArray(only) && !only.includes("*") && { onlyTools: words(only) }),
  };
  const entry = {
    ...(url === undefined || fields.command ? local(fields, source) : remote(fields, text(url), text)),
    // Some hosts count seconds here.
    ...(timeout > 0 && { timeoutMs: Math.round(timeout < 1000 ? timeout * 1000 : timeout) }),
    ...(startup >= 1 && { startupTimeoutMs: Math.round(startup) }),
    ...(fields.trustMode === "safe" && { trustMode: "safe" }),
    ...((disabled || fields.disabled === true || fields.enabled === false) && { enabled: false }),
    ...(Object.keys(permissions).length > 0 && { permissions }),
  };
  return { id: idFor(name), entry, notes };
}

function idFor(name: string): string {
  return (
    name
      .replace(/[^\w.-]+/g, "-")
      .replace(/^[^A-Za-z0-9]+|-+$/g, "")
      .slice(0, 64) || "server"
  );
}

function local(fields: Fields, origin: Origin): Fields {
  if (typeof fields.command !== "string")
    throw new GateError("config_invalid", "It has no command and no URL.", "Add it by hand.");
  const written = convertPlaceholders(String(fields.cwd ?? "."), origin);
  const cwd = (isAbsolute(written) ? relative(origin.projectRoot, written) : written) || ".";
  const inside = !/^(\.\.|~)(\/|$)/.test(cwd);
  if (!inside) origin.notes.push('"cwd" is outside the project, so it is left out. Give its script by full path.');
  const movedAway = inside && cwd !== ".";
  const text = (value: unknown): string => convertPlaceholders(String(value), { ...origin, movedAway });
  const passed = words(fields.env_vars).map((name) => [name, `\${ENV:${name}}`]);
  const env = [
    ...passed,
    ...Object.entries(record(fields.env)).flatMap(([name, value]) => (value === null ? [] : [[name, text(value)]])),
  ];
  // Cursor takes a whole command line.
  const [command = "", ...leading] =
    fields.args === undefined && /^[\w.-]+ [^"']+$/.test(fields.command)
      ? fields.command.split(/ +/)
      : [fields.command];
  const line = [command, ...leading, ...words(fields.args)];
  const args = line.slice(1).map((word, index) => {
    if (isFilledByProgram(line, index + 1, record(fields.env))) return word;
    // In a script, `$NAME` is the shell's own.
    return isScript(line, index + 1) ? word.replace(/\$\{[^{}]*\}|\{env:\w+\}/g, text) : text(word);
  });
  return {
    command: text(command),
    ...(args.length > 0 && { args }),
    ...(env.length > 0 && { env: Object.fromEntries(env) }),
    ...(movedAway && { cwd }),
  };
}

function remote(fields: Fields, url: string, text: (value: unknown) => string): Fields {
  if (
    [fields.type, fields.transport].includes("sse") ||
    (!fields.httpUrl && !fields.type && /\/sse\/?(\?|$)/.test(url))
  ) {
    throw new GateError(
      "config_invalid",
      "It uses the deprecated HTTP+SSE transport.",
      "Add its Streamable HTTP endpoint, often /mcp, with soba-gate add.",
    );
  }
  const headers = [
    ...Object.entries({ ...record(fields.headers), ...record(fields.http_headers) }).map(([name, value]) => [
      name,
      text(value),
    ]),
    ...Object.entries(record(fields.env_http_headers)).map(([name, variable]) => [name, `\${ENV:${variable}}`]),
    ...(fields.bearer_token ? [["Authorization", `Bearer ${fields.bearer_token}`]] : []),
  ];
  const { clientId, scopes, redirectUri, enabled } = record(fields.oauth);
  const oauth = fields.oauth &&
    enabled !== false && { type: "oauth", clientId, scopes: scopes ?? fields.scopes, redirectUri };
  const auth = fields.bearer_token_env_var
    ? { type: "bearerEnv", env: fields.bearer_token_env_var }
    : oauth || (record(fields.auth).type ? fields.auth : undefined);
  return JSON.parse(
    JSON.stringify({
      transport: "streamableHttp",
      url,
      headers: headers.length > 0 ? Object.fromEntries(headers) : undefined,
      auth,
    }),
  );
}
