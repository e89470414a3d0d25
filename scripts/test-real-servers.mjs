// `npm run test:real`: published servers, installed from your registry and run in the sandbox.
import { needBuild, needBun, needCondaEnvironment, needSystemPrograms, registry, run } from "./prerequisites.mjs";

needSystemPrograms("bwrap", "chromium", "busybox", "docker-registry", "skopeo", "umoci", "zstd");
needSystemPrograms("dbus-daemon", "git", "gnome-keyring-daemon", "rsyslogd");
needBuild();
const env = {
  ...process.env,
  TEST_BUN: needBun(),
  TEST_PYTHON_PREFIX: needCondaEnvironment("python", "python=3.12", "mcp", "uv"),
  TEST_REGISTRY: registry(),
};
run(
  process.execPath,
  ["node_modules/vitest/vitest.mjs", "run", "--project", "real-servers", ...process.argv.slice(2)],
  { env },
);
