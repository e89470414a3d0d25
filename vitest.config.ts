import { defineConfig } from "vitest/config";

const realServers = "tests/real-servers/**/*.test.ts";
const realHosts = "tests/real-hosts/**/*.test.ts";

export default defineConfig({
  test: {
    // Most of a test's time is spent waiting for a child process.
    maxWorkers: 2,
    testTimeout: 60_000,
    hookTimeout: 120_000,
    setupFiles: ["tests/support/setup.ts"],
    projects: [
      { extends: true, test: { name: "main", include: ["tests/**/*.test.ts"], exclude: [realServers, realHosts] } },
      { extends: true, test: { name: "real-servers", include: [realServers], testTimeout: 300_000 } },
      { extends: true, test: { name: "real-hosts", include: [realHosts], testTimeout: 300_000 } },
    ],
  },
});
