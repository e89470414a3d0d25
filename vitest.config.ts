import { defineConfig } from "vitest/config";

const realServers = "tests/real-servers/**/*.test.ts";
const realHosts = "tests/real-hosts/**/*.test.ts";
/** Their tests flood, wait or start many processes. Without them, `npm test` stays under five minutes on two cores. */
const slow = [
  "tests/{cli,install,keeping,keychain,oauth,remote,serve}.test.ts",
  "tests/{packages/lock,packages/sharing,packages/update,released/stored,security/audit,security/bounds}.test.ts",
  "tests/adopt/{files,meaning,protect,screen,weeks}.test.ts",
  "tests/inside/*.test.ts",
];

export default defineConfig({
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
