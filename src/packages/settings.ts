/** Where packages come from. Only the user's own files and environment are read, never the project's. */
import { join, resolve } from "node:path";
import { parse, stringify } from "smol-toml";
import { readText } from "../config/source.js";
import { isRecord } from "../config/values.js";
import { GateError } from "../errors.js";
import { mountsProject } from "../policy/derive.js";
import { isWithin, type Places } from "../policy/paths.js";

export interface RegistrySettings {
  /** The package manager's config file and variables, holding only what bears on the registry. */
  readonly file: string;
  readonly env: Readonly<Record<string, string>>;
  /** The same file with no credential in it. */
  readonly publicFile: string;
  readonly credentials: readonly string[];
  readonly urls: readonly string[];
  /** What the gateway's own connections to the registry should see: a proxy, a CA file. */
  readonly networkEnv: NodeJS.ProcessEnv;
  readonly runsScripts: boolean;
}

const NPM_REGISTRY_KEY = /^(@[\w.-]+:)?registry$/;
const NPM_CREDENTIAL_KEY = /^\/\/\S+:(_authToken|_auth|_password|username)$/;
const NPM_PASSED_KEYS = ["strict-ssl", "before", "min-release-age", "legacy-peer-deps"];
const UV_PASSED_KEYS = [
  "index",
  "index-url",
  "extra-index-url",
  "index-strategy",
  "exclude-newer",
  "allow-insecure-host",
];
const UV_VARIABLE =
  /^UV_(DEFAULT_INDEX|INDEX|INDEX_URL|EXTRA_INDEX_URL|INDEX_STRATEGY|EXCLUDE_NEWER|INDEX_\w+_(USERNAME|PASSWORD))$/;
const URL_IN_TEXT = /https?:\/\/[^\s"']+/g;

/** `prefix` is where Node is installed, and so where npm's global settings are. */
export function npmSettings(env: NodeJS.ProcessEnv, places: Places, prefix: string, forBun: boolean): RegistrySettings {
  // `npm run` exports what the project's .npmrc sets as if the user had, so what that file names is not believed.
  const projects = mountsProject({ places })
    ? [places.projectRoot, env.npm_config_local_prefix ?? places.projectRoot]
    : [];
  const planted = projects
    .filter((directory) => directory !== places.home)
    .map((directory) => readText(join(directory, ".npmrc")) ?? "");
  const variable = (name: string): string | undefined => {
    if (planted.some((text) => new RegExp(`^[\\s"']*${name}`, "im").test(text))) return undefined;
    return env[`npm_config_${name}`] || env[`NPM_CONFIG_${name.toUpperCase()}`];
  };
  const files = [
    variable("globalconfig") ?? join(prefix, "etc/npmrc"),
    variable("userconfig") ?? join(places.home, ".npmrc"),
  ];
  const isOwn = (file: string): boolean =>
    !projects.some((directory) => directory !== places.home && isWithin(directory, resolve(file)));
  const fromEnv = (forBun && env.BUN_CONFIG_REGISTRY) || variable("registry");
  const settings = new Map([
    ...files.filter(isOwn).flatMap((file) => npmrcPairs(readText(file) ?? "", env)),
    ...(forBun ? bunfigPairs(env, places) : []),
    ...(fromEnv ? registryPairs("registry", fromEnv, env) : []),
  ]);
  const lines = (wanted: (key: string) => boolean): [string, string][] => [...settings].filter(([key]) => wanted(key));
  const registries = lines((key) => NPM_REGISTRY_KEY.test(key));
  const logins = lines((key) => NPM_CREDENTIAL_KEY.test(key));
  const passed = lines((key) => NPM_PASSED_KEYS.includes(key));
  const text = (pairs: [string, string][]): string => pairs.map(([key, value]) => `${key}=${value}\n`).join("");
  const proxy = settings.get("https-proxy") ?? settings.get("proxy");
  return {
    file: text([...registries, ...passed, ...logins]),
    env: {},
    publicFile: text([...registries.map(([key, url]): [string, string] => [key, withoutLogin(url)]), ...passed]),
    credentials: [
      ...logins.filter(([key]) => !key.endsWith("username")).map(([, value]) => value),
      ...loginsIn(text(registries)),
    ],
    urls: registries.map(([, url]) => url),
    networkEnv: {
      ...env,
      ...(proxy && { https_proxy: proxy, http_proxy: proxy }),
      ...(settings.has("cafile") && { NODE_EXTRA_CA_CERTS: settings.get("cafile") }),
    },
    runsScripts: settings.get("ignore-scripts") !== "true",
  };
}

export function uvSettings(env: NodeJS.ProcessEnv, places: Places): RegistrySettings {
  const own = join(env.XDG_CONFIG_HOME || join(places.home, ".config"), "uv", "uv.toml");
  const settings = Object.entries({ ...readToml("/etc/uv/uv.toml"), ...readToml(own) });
  const file = stringify(Object.fromEntries(settings.filter(([key]) => UV_PASSED_KEYS.includes(key))));
  const variables = Object.entries(env).filter(
    (pair): pair is [string, string] => UV_VARIABLE.test(pair[0]) && Boolean(pair[1]),
  );
  const all = [file, ...variables.map(([, value]) => value)].join("\n");
  return {
    file,
    env: Object.fromEntries(variables),
    publicFile: withoutLogin(file),
    credentials: [
      ...variables.filter(([name]) => name.endsWith("_PASSWORD")).map(([, value]) => value),
      ...loginsIn(all),
    ],
    urls: urlsIn(all),
    networkEnv: env,
    runsScripts: false,
  };
}

export function urlsIn(text: string): string[] {
  return text.match(URL_IN_TEXT) ?? [];
}

function npmrcPairs(text: string, env: NodeJS.ProcessEnv): [string, string][] {
  return [...text.matchAll(/^\s*([^\s=;#][^\s=]*)[ \t]*=[ \t]*["']?(.*?)["']?\s*$/gm)].map(
    ([, key = "", value = ""]) => [key, value.replace(/\$\{(\w+)\??\}/g, (_, name: string) => env[name] ?? "")],
  );
}

function bunfigPairs(env: NodeJS.ProcessEnv, { home }: Places): [string, string][] {
  const { install } = readToml(join(env.XDG_CONFIG_HOME || home, ".bunfig.toml"));
  const { registry, scopes } = isRecord(install) ? install : ({} as Record<string, unknown>);
  return [
    ...registryPairs("registry", registry, env),
    ...Object.entries(scopes ?? {}).flatMap(([scope, value]) =>
      registryPairs(`@${scope.replace("@", "")}:registry`, value, env),
    ),
  ];
}

function registryPairs(key: string, written: unknown, env: NodeJS.ProcessEnv): [string, string][] {
  const fields = Object.entries(isRecord(written) ? written : { url: written ?? "" });
  const { url, token, username, password } = Object.fromEntries(
    fields.map(([name, value]) => [
      name,
      String(value).replace(/^\$(\w+)$/, (_, variable: string) => env[variable] ?? ""),
    ]),
  );
  if (!url) return [];
  const at = url.replace(/^https?:/, "").replace(/\/?$/, "/");
  const login = { _authToken: token, username, _password: password && btoa(password) };
  return [
    [key, url],
    ...Object.entries(login).flatMap(([name, value]): [string, string][] => (value ? [[`${at}:${name}`, value]] : [])),
  ];
}

function readToml(file: string): Record<string, unknown> {
  const text = readText(file) ?? "";
  try {
    return parse(text);
  } catch {
    // The parser's message quotes the line, which may hold a token.
    throw new GateError(
      "config_invalid",
      `${file} is not valid TOML.`,
      "Correct it: it says where packages come from.",
    );
  }
}

function loginsIn(text: string): string[] {
  return [...text.matchAll(/:\/\/(?:[^\s/@:]*:)?([^\s/@]+)@/g)].map((match) => match[1] as string);
}

function withoutLogin(text: string): string {
  return text.replace(/(?<=:\/\/)[^\s/@]+@/g, "");
}
