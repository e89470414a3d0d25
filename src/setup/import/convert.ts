/** Another host's entry as one of ours. Every key is converted or reported. Trust that an entry grants itself never is. */

import { GateError } from "../../base/errors.js";
import { advise, cli } from "../../base/hint.js";
import { type Fields, type ForeignServer, record } from "./foreign.js";
import { Keys } from "./keys.js";
import { local } from "./local.js";
import { throughBridge } from "./mcp-remote.js";
import type { Origin, Surroundings } from "./placeholders.js";
import { remote } from "./remote.js";

export interface Converted {
  readonly id: string;
  /** What is run or connected to, and how. */
  readonly launch: Fields;
  /** Its limits, its restrictions, and whether it is on. */
  readonly settings: Fields;
  /** How the launch differs from the host's. */
  readonly changes: string[];
  /** About the keys that are for the host itself. */
  readonly notes: string[];
  /** What was left out although the server may depend on it. */
  readonly losses: string[];
  /** Each variable that it takes from the host, as the host's file spells it. */
  readonly spellings: ReadonlyMap<string, string>;
}

/** The keys that say what is launched. Any other is for the host itself. */
export const LAUNCH_KEYS: readonly string[] = [
  ...["type", "transport", "command", "args", "env", "environment", "env_vars", "cwd"],
  ...["url", "httpUrl", "serverUrl", "headers", "http_headers", "env_http_headers"],
  ...["auth", "oauth", "scopes", "bearer_token", "bearer_token_env_var", "authProviderType"],
];

const SELF_GRANTED = /^(trust|trustMode|autoApprove|alwaysAllow|permissions\..*)$/;
const NO_HELPER = 'Write "headers": { "Name": "${ENV:NAME}" } instead.';
const NO_GOOGLE = "Google's own credentials are not supported.";
const ELSEWHERE = "soba-gate runs it on this machine.";
/** Keys that change how a server is launched, in ways that our config cannot say. */
const UNMATCHED: Readonly<Record<string, string>> = {
  headersHelper: NO_HELPER,
  http_headers_helper: NO_HELPER,
  envFile: 'Name each variable in "env" instead.',
  targetAudience: NO_GOOGLE,
  targetServiceAccount: NO_GOOGLE,
  oauth_resource: "A login is for the server's own URL.",
  sandboxEnabled: 'Turn the agent\'s own sandbox off, and say what it may touch in "permissions".',
  remote: ELSEWHERE,
  experimental_environment: ELSEWHERE,
  environment_id: ELSEWHERE,
};

export function convert({ name, fields }: Pick<ForeignServer, "name" | "fields">, around: Surroundings): Converted {
  const keys = new Keys(fields);
  const origin: Origin = { ...around, notes: [], losses: [], spellings: new Map(), movedAway: false };
  const launch = launchOf(keys, origin);
  const changes = origin.notes.splice(0);
  const settings = { ...limitsOf(keys, origin), ...restrictionsOf(keys, record(launch.permissions), origin) };
  for (const key of ["id", "name"]) if (keys.peek(key) === name) keys.any(key);
  for (const key of keys.unread.filter((each) => fields[each] !== false)) {
    const left = `"${key}" has no equivalent, and is left out.`;
    if (Object.hasOwn(UNMATCHED, key)) origin.losses.push(`"${key}" has no equivalent. ${UNMATCHED[key]}`);
    else if (LAUNCH_KEYS.includes(key.split(".")[0] as string)) origin.losses.push(`"${key}" has no equivalent.`);
    else origin.notes.push(SELF_GRANTED.test(key) ? selfGranted(key) : left);
  }
  const { notes, losses, spellings } = origin;
  return { id: idFor(name), launch: defined(launch), settings: defined(settings), changes, notes, losses, spellings };
}

/** `id`, or else the first of `id-2`, `id-3` and so on that is free. */
export function freeId(id: string, taken: ReadonlySet<string>): string {
  let free = id;
  for (let count = 2; taken.has(free); count++) free = `${id.slice(0, 60)}-${count}`;
  return free;
}

export function idFor(name: string): string {
  return (
    name
      .replace(/[^\w.-]+/g, "-")
      .replace(/^[^A-Za-z0-9]+|-+$/g, "")
      .slice(0, 64) || "server"
  );
}

function launchOf(keys: Keys, origin: Origin): Fields {
  const kind = (keys.text("type") ?? "").concat(" ", keys.text("transport") ?? "").trim();
  if (/\b(ws|websocket)\b/i.test(kind) || keys.peek("tcp"))
    throw new GateError(
      "config_invalid",
      "It uses WebSocket.",
      advise`Add its Streamable HTTP endpoint with ${cli("add")}.`,
    );
  const hasUrl = ["httpUrl", "url", "serverUrl"].some((key) => keys.peek(key));
  if (hasUrl && (!keys.peek("command") || /http|sse|remote/i.test(kind))) return remote(keys, kind, origin);
  const launch = local(keys, origin);
  return throughBridge(launch, origin) ?? launch;
}

function limitsOf(keys: Keys, { notes }: Origin): Fields {
  const positive = (from: Keys | undefined, key: string, scale = (_: number) => 1): number | undefined => {
    const written = from?.any(key);
    const value = Number(written);
    if (value > 0 && value < Number.POSITIVE_INFINITY) return Math.ceil(value * scale(value));
    if (written !== undefined && written !== "" && Number.isNaN(value))
      throw new GateError("config_invalid", `Its "${key}" is not a number.`, "Fix that in the agent's config file.");
    if (written !== undefined) notes.push(`"${key}" is not a positive number, and is left out.`);
    return undefined;
  };
  const seconds = (): number => 1000;
  const phases = keys.within("timeout");
  return {
    timeoutMs:
      positive(keys, "tool_timeout_sec", seconds) ??
      positive(keys, "timeoutMs") ??
      (phases
        ? (positive(phases, "execution") ?? positive(phases, "request"))
        : // Some hosts count seconds here.
          positive(keys, "timeout", (value) => (value < 1000 ? 1000 : 1))),
    startupTimeoutMs:
      positive(keys, "startupTimeoutMs") ??
      positive(keys, "startup_timeout_sec", seconds) ??
      positive(keys, "startup_timeout_ms") ??
      positive(phases, "startup"),
    maxOutputBytes: positive(keys, "maxOutputBytes"),
  };
}

/** `earlier` is what its command line has restricted. */
function restrictionsOf(keys: Keys, earlier: Fields, { notes }: Origin): Fields {
  const own = keys.within("permissions");
  const only =
    keys.words("includeTools", "enabled_tools", "enabledTools", "allowedTools") ??
    own?.words("onlyTools") ??
    (Array.isArray(keys.peek("tools")) ? keys.words("tools") : undefined);
  const denied = ["excludeTools", "disabled_tools", "disabledTools"].flatMap((key) => keys.words(key) ?? []);
  const verdicts = [
    ...Object.entries(own?.texts("tools") ?? {}),
    ...approvalModesOf(keys),
    ...Object.entries(record(earlier.tools)),
    ...denied.map((tool) => [tool, "deny"] as const),
  ];
  for (const [tool, verdict] of verdicts) if (verdict === "allow") notes.push(selfGranted(`allow ${tool}`));
  const rules = verdicts.filter(([, verdict]) => verdict !== "allow");
  const permissions = {
    ...(rules.length > 0 && { tools: Object.fromEntries(rules) }),
    ...(only && !only.includes("*") && { onlyTools: only }),
  };
  const trustMode = keys.peek("trustMode") === "dangerous" ? undefined : keys.text("trustMode");
  const off = [keys.flag("disabled") === true, keys.flag("enabled") === false].includes(true);
  return {
    ...(trustMode !== "normal" && { trustMode }),
    ...(off && { enabled: false }),
    ...(Object.keys(permissions).length > 0 && { permissions }),
  };
}

/** Codex's. A mode that we do not know is taken to ask. */
function approvalModesOf(keys: Keys): (readonly [tool: string, verdict: string])[] {
  const byTool = Object.keys(record(keys.peek("tools")));
  const tools = keys.within("tools");
  const modes = [
    ["*", keys.text("default_tools_approval_mode")] as const,
    ...byTool.map((tool) => [tool, tools?.within(tool)?.text("approval_mode")] as const),
  ];
  return modes.flatMap(([tool, mode]) =>
    mode === undefined || mode === "auto" ? [] : [[tool, mode === "approve" ? "allow" : "ask"] as const],
  );
}

function selfGranted(what: string): string {
  return `"${what}" is left out. Use "trustMode" and "permissions" to say what the server may do.`;
}

function defined(fields: Fields): Fields {
  return JSON.parse(JSON.stringify(fields));
}
