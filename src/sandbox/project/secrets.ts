/** Which of a project's files are secrets. Paths here end in the file's name, and have at least one slash before it. */
import { basename, dirname } from "node:path";
import { realPath } from "../../base/disk.js";
import { readBeneath } from "../inside/beneath.js";

const anyOf = (names: string): RegExp => new RegExp(`/(${names.trim().split(/\s+/).join("|")})$`, "i");

const SECRET_FILE = anyOf(String.raw`
  \.env([._-][^/]+)? [^/]+\.env \.dev\.vars(\.[^/]+)? \.flaskenv \.secrets secrets?\.(ya?ml|json|toml)
  id_(rsa|dsa|ecdsa|ed25519)(_sk)? [^/]+\.(p12|pfx|jks|keystore|ppk|kdbx)
  [._]netrc \.pgpass \.my\.cnf \.git-credentials \.pypirc \.vault-token \.htpasswd \.s3cfg \.boto \.dockercfg \.docker/config\.json
  \.?credentials(\.(json|toml|ya?ml|csv))? ([^/]+\.)?kubeconfig(\.ya?ml)? \.kube/config
  [^/]+\.tfstate(\.[^/]+)? [^/]+\.tfvars(\.json)? \.terraformrc credentials\.tfrc\.json
`);
const SECRET_DIRECTORY = anyOf(String.raw`\.ssh \.gnupg \.secrets \.soba \.config/gcloud \.aws/(sso|cli)`);
/** Not `example.com.key`. The second form is a Helm chart's. */
const TEMPLATE =
  /[/._-](example|sample|template|tmpl|tpl|dist)(\.(env|local|tfvars|json|ya?ml|toml))?$|\/templates\/secrets?\.ya?ml$/i;

const PRIVATE_KEY = /PRIVATE KEY( BLOCK)?-----|AGE-SECRET-KEY-|PuTTY-User-Key-File/;
/** Files whose name does not settle it. The first row that fits the name says what makes one a secret. */
const BY_CONTENT: readonly (readonly [name: RegExp, content: (text: string) => boolean])[] = [
  // A key may be in any format. A presentation is a zip file.
  [
    anyOf(String.raw`[^/]+\.key`),
    (text) => PRIVATE_KEY.test(text) || !/^PK|PUBLIC KEY|CERTIFICATE-----|^ssh-/.test(text),
  ],
  [
    anyOf(String.raw`[^/]+\.(pem|p8|pk8|priv|asc|crt|cer|ovpn) id_[^/.]+ [^/.]*(key|_rsa|_ecdsa|_ed25519) keys?\.txt`),
    (text) => PRIVATE_KEY.test(text),
  ],
  [
    anyOf(String.raw`\.npmrc \.yarnrc(\.yml)? \.?bunfig\.toml pip\.conf`),
    (text) =>
      /(token|_auth|authIdent|password)"?[ \t]*[=: ][ \t"']*[^\s"'$=:]|:\/\/[^/\s:@]{1,256}:[^/\s@$]{1,512}@/i.test(
        text,
      ),
  ],
  [
    /\/(?=[^/]*\.json$)(sa\b|[^/]*(key|cred|secret|account|adminsdk|gcp|gcloud|google|firebase|token|auth|-[0-9a-f]{12}\.))/i,
    (text) =>
      /"(private_key|client_?secret|refresh_?token|secretAccessKey)"\s*:\s*"[^"]|"(auths|http-basic|github-oauth)"\s*:/i.test(
        text,
      ),
  ],
];
const LARGEST_READ = 1024 * 1024;

/** Changes when the names that matter do. */
export const SECRET_NAMES = [SECRET_FILE, SECRET_DIRECTORY, ...BY_CONTENT.map(([name]) => name)].join();

export function maybeSecret(path: string): boolean {
  return SECRET_FILE.test(path) || SECRET_DIRECTORY.test(path) || BY_CONTENT.some(([name]) => name.test(path));
}

export function isSecretDirectory(path: string): boolean {
  return SECRET_DIRECTORY.test(path);
}

/** What has to be read and cannot be, counts as a secret: a server can give itself back the right to read. */
export function isSecretFile(path: string): boolean {
  if (TEMPLATE.test(path)) return false;
  if (SECRET_FILE.test(path)) return true;
  const holdsSecret = BY_CONTENT.find(([name]) => name.test(path))?.[1];
  if (!holdsSecret) return false;
  let large = false;
  const real = realPath(path);
  const content = readBeneath(dirname(real), basename(real), ({ size }) => {
    large = size > LARGEST_READ;
    return !large;
  });
  return content ? holdsSecret(content.toString("latin1")) : !large || /\.pem$/i.test(path);
}
