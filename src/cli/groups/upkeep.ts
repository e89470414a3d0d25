import type { Group } from "./define.js";

export const upkeep: Group = (command) => {
  command(
    "update [id]",
    "install the newest version that its entry allows",
    () => import("../commands/upkeep/update.js"),
    "update",
  )
    .option("--all", "every server of this project, and your own")
    .option("--check", "change nothing, and exit 1 if there is a newer version")
    .option("-y, --yes", "accept the changes to its tools");
  command(
    "lock [id...]",
    "record each server's packages and tools for your team",
    () => import("../commands/upkeep/lock.js"),
    "lock",
  ).option("--check", "change nothing, and exit 1 if they differ from the lock");
  command("gc", "free unused installs and set-aside data", () => import("../commands/upkeep/gc.js"), "gc").option(
    "--dry-run",
    "only say what it would free",
  );
  command(
    "doctor",
    "prove the sandbox and keychain on this machine",
    () => import("../commands/upkeep/doctor.js"),
    "doctor",
  )
    .option("--suite", "also run the security regression scenarios")
    .option("--junit [file]", "with --suite: a JUnit report, to a file or stdout");
  command("redact", "filter stdin to stdout", () => import("../commands/upkeep/redact.js"), "redact").option(
    "--pii",
    "also mask personal data",
  );
};
