// `npm run test:hosts`: real MCP hosts from your registry, against `serve`, with a scripted model.
import { createHash } from "node:crypto";
import { needBuild, needNode24, needNpmTool, needSystemPrograms, run } from "./prerequisites.mjs";

const HOSTS = [
  "@google/gemini-cli@0.72.0",
  "@openai/codex@0.177.3",
  // The program that opencode-ai's install script would link.
  `opencode-linux-${process.arch}@1.19.5`,
  "@modelcontextprotocol/inspector@2.12.0",
  `@anthropic-ai/claude-code-linux-${process.arch}@2.1.358`,
];

needSystemPrograms("bwrap", "dbus-daemon", "dunst", "gnome-keyring-daemon", "tmux", "Xvfb");
needBuild();
const versions = createHash("sha256").update(HOSTS.join()).digest("hex").slice(0, 8);
const env = { ...process.env, TEST_HOSTS: needNpmTool(`hosts-${versions}`, ...HOSTS), TEST_HOSTS_NODE: needNode24() };
// With only loopback, no host can reach its maker, whatever its settings say. A daemon that one leaves ends with the run.
const offline = ["--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", "--die-with-parent"];
const vitest = ["node_modules/vitest/vitest.mjs", "run", "--project", "real-hosts", ...process.argv.slice(2)];
run("bwrap", [...offline, process.execPath, ...vitest], { env });
