import { defineConfig } from "vitest/config";
import { bundledForVite } from "./scripts/bundled.mjs";

const realServers = "tests/real-servers/**/*.test.ts";
const realHosts = "tests/real-hosts/**/*.test.ts";
/** Their tests flood, wait or start many processes. Without them, `npm test` stays under five minutes on two cores. */
const slow = [
  "tests/{auth/keychain,auth/oauth,cli/commands,client/remote,gate/kept-data,hosts/lazy-start,hosts/live/desktop,hosts/serve,migrations/stored}.test.ts",
  "tests/install/{launchers,lock,registry-settings,sharing,update}.test.ts",
  "tests/security/{audit,bounds,canary,first-contact,flows}.test.ts",
  "tests/setup/{files,meaning,no-keychain,protect,screen,stand-in-trial,weeks}.test.ts",
  "tests/{hosts/protocol,parity,sandbox/inside}/*.test.ts",
  "tests/{hosts/live/known-hosts,install/finding,security/secrets}.test.ts",
  "tests/{advice/failures,advice/programs,gate/user-level-and-worktrees,security/reach}.test.ts",
];

export default defineConfig({
  plugins: [bundledForVite],
  test: {
    // Most of a test's time is spent waiting for a child process.
    maxWorkers: 2,
    testTimeout: 60_000,
    hookTimeout: 120_000,
    setupFiles: ["tests/support/setup.ts"],
    projects: [
      {
        extends: true,
        test: { name: "main", include: ["tests/**/*.test.ts"], exclude: [...slow, realServers, realHosts] },
      },
      { extends: true, test: { name: "slow", include: slow } },
      { extends: true, test: { name: "real-servers", include: [realServers], testTimeout: 300_000 } },
      { extends: true, test: { name: "real-hosts", include: [realHosts], testTimeout: 300_000 } },
    ],
  },
});
