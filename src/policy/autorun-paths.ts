/** What programs outside the sandbox run or obey, beyond the project. A write there is a way out, so it needs `dangerous`. */
import { delimiter, isAbsolute, join, relative, sep } from "node:path";
import { CONFIG_DIRECTORY, isWithin, overlapsAny, type Places, PROTECTED_IN_PROJECT } from "./paths.js";

const words = (text: string): string[] => text.trim().split(/\s+/);

const IN_SYSTEM = words(`
  /bin /boot /etc /lib /lib32 /lib64 /nix /sbin /snap /usr /var/lib/flatpak /var/spool /home/linuxbrew
`);

const IN_HOME = words(`
  .profile .bashrc .bashrc.d .bash_profile .bash_login .bash_logout .bash_aliases .bash_completion .inputrc
  .zshenv .zprofile .zshrc .zlogin .zlogout .oh-my-zsh .zprezto .cshrc .tcshrc .login .logout .kshrc .mkshrc
  .pam_environment .xprofile .xinitrc .xsession .xsessionrc .Xresources .forward .mailcap
  .gitconfig .hgrc .vimrc .vim .emacs .emacs.d .tmux.conf .tmux .screenrc .gdbinit .curlrc .wgetrc .psqlrc .sqliterc
  .ipython .jupyter .Rprofile .condarc .pip .yarnrc .node_modules .node_libraries node_modules .tool-versions
  bin .bin .local/bin .local/lib go/bin .cargo .rustup .nvm .volta .fnm .asdf .pyenv .rbenv .sdkman .bun .deno
  .npm .npm-global .yarn .gradle .m2 .nix-profile .linuxbrew miniconda3 anaconda3 miniforge3 micromamba
  .vscode .vscode-server .codeium .continue .kiro .copilot .cache/uv .cache/pre-commit .cache/node
`);

const IN_CONFIG_HOME = words(`
  soba-gate autostart autostart-scripts systemd systemd/user environment.d plasma-workspace mimeapps.list user-tmpfiles.d
  fish zsh bash nushell powershell direnv starship.toml git jj nvim vim emacs tmux i3 sway hypr kitty alacritty wezterm ghostty
  mise uv pip pnpm go containers
  Claude Code VSCodium Cursor Windsurf zed opencode goose github-copilot JetBrains
`).concat("Code - Insiders");

const IN_DATA_HOME = words(`
  applications systemd dbus-1 bash-completion fish nvim gnome-shell flatpak direnv mise uv pipx pnpm fnm claude JetBrains
`);

/** Each of these names a file or folder of that kind, or a list of them. */
const VARIABLES = words("PATH ZDOTDIR BASH_ENV GIT_CONFIG_GLOBAL PYTHONSTARTUP CLAUDE_CONFIG_DIR CODEX_HOME");

/** Shell start-up files are too many to list: `.bash_local`, `.zsh_aliases`, `.xonshrc`. */
const START_UP_FILE = /^\.((ba|z|k|c|tc)?sh([_.-].*)?|.*(rc|profile|aliases))$/;

export interface Looking {
  readonly places: Places;
  /** Follows symlinks as far as the path exists. */
  readonly realPath: (path: string) => string;
  /** The names in a directory. */
  readonly list?: (directory: string) => string[];
}

/** Where the user's variables say that such things are, besides their usual places. */
export function obeyedThrough(env: Readonly<Record<string, string | undefined>>): string[] {
  return [
    ...VARIABLES.flatMap((name) => env[name]?.split(delimiter) ?? []),
    ...below(env.XDG_CONFIG_HOME, IN_CONFIG_HOME),
    ...below(env.XDG_DATA_HOME, IN_DATA_HOME),
  ].filter(isAbsolute);
}

/** Whether a real path is such a place, lies in one or holds one. Dotfile managers make them, or their files, symlinks. */
export function touchesObeyed(path: string, { places, realPath, list = () => [] }: Looking): boolean {
  const { home, projectRoot, stateRoot, obeyed = [] } = places;
  const own = [
    ...below(home, [...IN_HOME, ...list(home).filter((name) => START_UP_FILE.test(name))]),
    ...below(join(home, ".config"), IN_CONFIG_HOME),
    ...below(join(home, ".local/share"), IN_DATA_HOME),
    // A package runner puts the project's own folders on PATH, and those have their own rules.
    ...obeyed.filter((each) => projectRoot === home || !isWithin(projectRoot, each)),
  ];
  const members = own.filter((each) => isWithin(home, each)).flatMap((each) => below(each, list(each)));
  const listed = [...IN_SYSTEM, stateRoot, ...own, ...members].flatMap((each) => [each, realPath(each)]);
  const names = relative(home, path).split(sep);
  return (
    overlapsAny(listed, path) ||
    START_UP_FILE.test(names[0] ?? "") ||
    names.some((name) => name === CONFIG_DIRECTORY || PROTECTED_IN_PROJECT.includes(name))
  );
}

function below(directory: string | undefined, names: readonly string[]): string[] {
  return directory ? names.map((name) => join(directory, name)) : [];
}
