/** Our spelling of the keys that other hosts' files have. */

const OAUTH = '"auth": { "type": "oauth", "clientId": "…", "clientSecretEnv": "NAME", "scopes": ["…"] }';
const BEARER = '"auth": { "type": "bearerEnv", "env": "NAME" }';

export const AUTH_SPELLINGS = `Write ${BEARER}, or ${OAUTH}.`;

/** Keys are matched in lower case, without their separators. */
const SPELLINGS: readonly (readonly [RegExp, string])[] = [
  [/^(httpurl|serverurl|baseurl|uri|endpoint)$/, 'Write "url".'],
  [/^(cmd|executable)$/, 'Write "command".'],
  [/^arguments$/, 'Write "args".'],
  [/^(environment|envs)$/, 'Write "env".'],
  [/^(envvars|envkeys|envfile)$/, 'Name each variable: "env": { "NAME": "${ENV:NAME}" }.'],
  [/^working(dir|directory)$/, 'Write "cwd".'],
  [/^(httpheaders|requestinit|requestoptions)$/, 'Write "headers".'],
  [/^(envhttpheaders|(http)?headershelper)$/, 'Write "headers": { "Name": "${ENV:NAME}" }.'],
  [/^(bearertoken(envvar)?|authorizationtoken|(auth|access)?token|apikey)$/, `Write ${BEARER}.`],
  [/^(oauth\w*|scopes|clientid|clientsecret|authprovidertype)$/, `Write ${OAUTH}.`],
  [
    /^(startup|init|initialization|connect|connection)timeout(secs?|seconds|ms)?$/,
    'Write "startupTimeoutMs", in milliseconds.',
  ],
  [/^(tool|request)?timeout(secs?|seconds|ms)?$/, 'Write "timeoutMs", in milliseconds.'],
  [/^transporttype$/, 'Write "transport".'],
  [/^isactive$/, 'Write "enabled".'],
  [/^(enabled|include|allowed)tools$/, 'Write "permissions": { "onlyTools": ["name"] }.'],
  [/^(disabled|excluded?|denied|blocked)tools$/, 'Write "permissions": { "tools": { "name": "deny" } }.'],
  [/^(autoapprove|alwaysallow|defaulttoolsapprovalmode)$/, 'Write "permissions": { "tools": { "name": "allow" } }.'],
  [/^(trust|sandbox\w*|readonly)$/, 'Say it with "trustMode" and "permissions".'],
  [/^(mcp|mcpservers|contextservers)$/, 'Put servers under "servers", or run soba-gate import on this file.'],
  [/^inputs$/, "Write ${ENV:NAME} where a value is needed, and run soba-gate secret set NAME."],
  [/^(disabledmcp(json)?|excludemcp|allowmcp)servers$/, 'Write "enabled": false in each entry that should not run.'],
];

export function ourKeyFor(key: string): string | undefined {
  const plain = key.toLowerCase().replace(/[-_.]/g, "");
  return SPELLINGS.find(([pattern]) => pattern.test(plain))?.[1];
}
