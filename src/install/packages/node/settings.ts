/** What npm or Bun is told of the user's settings. */
import { join } from "node:path";
import { stringify as toIni } from "ini";
import { stringify as toToml } from "smol-toml";
import { isRecord } from "../../../base/values.js";
import type { Places } from "../../../policy/paths.js";
import { SANDBOX_HOME } from "../../../sandbox/system.js";
import { loginsIn, type RegistrySettings, readToml, withoutLogin } from "../settings.js";
import { isOn, layered, type NpmLocation, type Npmrc, userNpmrc } from "./npmrc.js";

const REGISTRY_KEY = /^(@[\w.-]+:)?registry$/;
const CREDENTIAL_KEY = /^\/\/\S+:(_authToken|_auth|_password|username)$/;
const PASSED_KEY =
  /^(strict-ssl|ca|before|min-release-age(-exclude)?|allow-(git|remote)|legacy-peer-deps|replace-registry-host|fetch-timeout)$/;
/** By convention, such a switch keeps an install script from fetching what the user already has. */
const SKIPS_DOWNLOAD = /^[A-Z_]+_SKIP_[A-Z_]*DOWNLOAD$/;
const BUN_PASSED_KEY = /^minimumReleaseAge(Excludes)?$/;

export function nodeSettings(
  env: NodeJS.ProcessEnv,
  places: Places,
  npm: NpmLocation,
  forBun: boolean,
): RegistrySettings {
  const { files, variables } = userNpmrc(env, places, npm);
  const bunfig = forBun ? bunfigOf(env, places) : {};
  const bunRegistry = { url: env.BUN_CONFIG_REGISTRY, token: env.BUN_CONFIG_TOKEN };
  const settings = layered(
    files,
    bunfigAsNpmrc(bunfig, env),
    variables,
    forBun ? registryAsNpmrc("registry", bunRegistry, env) : {},
  );
  const [registries, logins, passed] = [REGISTRY_KEY, CREDENTIAL_KEY, PASSED_KEY].map((key) => only(settings, key));
  const urls = Object.values(registries ?? {}).map(String);
  const filesWith = (npmrc: string): Record<string, string> => ({
    [`${SANDBOX_HOME}/.npmrc`]: npmrc,
    [`${SANDBOX_HOME}/.bunfig.toml`]: toToml({ install: only(bunfig, BUN_PASSED_KEY) }),
  });
  const proxy = settings["https-proxy"] || settings.proxy;
  const network = {
    https_proxy: proxy,
    http_proxy: proxy,
    no_proxy: settings.noproxy,
    NODE_EXTRA_CA_CERTS: settings.cafile,
  };
  const skips = Object.entries(env).filter(
    ([name, value]) => SKIPS_DOWNLOAD.test(name) && /^(1|true)$/i.test(value ?? ""),
  );
  const given = Object.entries(network).filter(([, value]) => value && isOn(value));
  return {
    files: filesWith(toIni({ ...registries, ...passed, ...logins })),
    env: Object.fromEntries(skips.map(([name]) => [name, "true"])),
    publicFiles: filesWith(withoutLogin(toIni({ ...registries, ...passed }))),
    credentials: [
      ...Object.values(only(logins ?? {}, /:_\w+$/))
        .map(String)
        .filter(Boolean),
      ...loginsIn(urls.join("\n")),
    ],
    urls,
    networkEnv: {
      ...env,
      ...Object.fromEntries(given.map(([name, value]) => [name, String(value).replace(/^~(?=\/)/, places.home)])),
    },
    runsScripts: ![settings["ignore-scripts"], settings["strict-allow-scripts"], bunfig.ignoreScripts].some(isOn),
  };
}

function only(settings: Npmrc, wanted: RegExp): Npmrc {
  return Object.fromEntries(Object.entries(settings).filter(([key]) => wanted.test(key)));
}

function bunfigOf(env: NodeJS.ProcessEnv, { home }: Places): Record<string, unknown> {
  const { install } = readToml(join(env.XDG_CONFIG_HOME || home, ".bunfig.toml"));
  return isRecord(install) ? install : {};
}

function bunfigAsNpmrc({ registry, scopes, ...others }: Record<string, unknown>, env: NodeJS.ProcessEnv): Npmrc {
  const scoped = Object.entries(scopes ?? {}).map(([scope, value]) =>
    registryAsNpmrc(`@${scope.replace("@", "")}:registry`, value, env),
  );
  return layered(only(others, /^ca(file)?$/), registryAsNpmrc("registry", registry, env), ...scoped);
}

function registryAsNpmrc(key: string, written: unknown, env: NodeJS.ProcessEnv): Npmrc {
  const fields = Object.entries(isRecord(written) ? written : { url: written });
  const { url, token, username, password } = Object.fromEntries(
    fields.map(([name, value]) => [
      name,
      String(value ?? "").replace(/^\$(\w+)$/, (_, variable: string) => env[variable] ?? ""),
    ]),
  );
  if (!url) return {};
  const at = url.replace(/^https?:/, "").replace(/\/?$/, "/");
  const login = Object.entries({ _authToken: token, username, _password: password && btoa(password) });
  return {
    [key]: url,
    ...Object.fromEntries(login.filter(([, value]) => value).map(([name, value]) => [`${at}:${name}`, value])),
  };
}
