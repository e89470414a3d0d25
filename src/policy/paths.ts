/** The paths that the trust table treats specially. */
import { join, sep } from "node:path";

/** Real, absolute paths. */
export interface Places {
  readonly projectRoot: string;
  readonly home: string;
  readonly stateRoot: string;
  /** More that programs outside run or obey, as the user's variables have it: see `obeyedThrough`. */
  readonly obeyed?: readonly string[];
}

/** No grant opens these. */
export const KERNEL_DIRECTORIES: readonly string[] = ["/proc", "/sys", "/dev", "/run"];

const CREDENTIALS_IN_HOME: readonly string[] = [
  ".ssh",
  ".gnupg",
  ".aws",
  ".azure",
  ".kube",
  ".docker",
  ".oci",
  ".terraform.d",
  ".vault-token",
  ".password-store",
  ".pki",
  ".netrc",
  ".pgpass",
  ".npmrc",
  ".yarnrc.yml",
  ".bunfig.toml",
  ".pypirc",
  ".git-credentials",
  ".cargo/credentials.toml",
  ".m2/settings.xml",
  ".soba",
  ".claude",
  ".claude.json",
  ".codex",
  ".gemini",
  ".cursor",
  ".mozilla",
  ".config/gcloud",
  ".config/gh",
  ".config/git",
  ".config/op",
  ".config/rclone",
  ".config/google-chrome",
  ".config/chromium",
  ".local/share/keyrings",
  ".local/share/kwalletd",
];

/** Project paths whose content a tool outside the sandbox runs or obeys. Only a `dangerous` grant that names one opens it. */
export const PROTECTED_IN_PROJECT: readonly string[] = [
  ".git",
  ".gitmodules",
  ".githooks",
  ".husky",
  ".pre-commit-config.yaml",
  ".envrc",
  ".mcp.json",
  ".agents",
  ".claude",
  ".codex",
  ".cursor",
  ".cursorrules",
  ".gemini",
  ".windsurf",
  "AGENTS.md",
  "CLAUDE.md",
  "GEMINI.md",
  ".vscode",
  ".idea",
  ".zed",
  ".devcontainer",
  ".github",
  ".gitlab-ci.yml",
  ".circleci",
  ".buildkite",
  ".ci",
  "Jenkinsfile",
  "azure-pipelines.yml",
];

export const CONFIG_DIRECTORY = ".soba";

/** `.env` and `.env.local`, but not the templates that people commit. */
export function isEnvFile(name: string): boolean {
  return /^\.env(\..+)?$/.test(name) && !/\.(example|sample|template)$/.test(name);
}

/** Whether `path` is `directory` or lies below it. Both are absolute and normalised. */
export function isWithin(directory: string, path: string): boolean {
  return path === directory || path.startsWith(directory.endsWith(sep) ? directory : directory + sep);
}

export function credentialPaths(home: string): string[] {
  const prefix = join(home, sep);
  return CREDENTIALS_IN_HOME.map((name) => prefix + name);
}

/** Whether `path` is one of these, lies inside one, or holds one. */
export function overlapsAny(others: readonly string[], path: string): boolean {
  return others.some((other) => isWithin(other, path) || isWithin(path, other));
}

export function outermost(paths: readonly string[]): string[] {
  return [...new Set(paths)].filter((path) => !paths.some((other) => other !== path && isWithin(other, path)));
}
