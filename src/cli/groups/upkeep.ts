import type { Group } from "./define.js";

export const upkeep: Group = (command) => {
  command("update [id]", "upgrade a server's package or image", () => import("../commands/upkeep/update.js"), "update")
    .option("--all", "update the project's servers and your user-level ones")
    .option("--check", "change nothing, and exit 1 if there is a newer version")
    .option("-y, --yes", "accept the changes to its tools");
  command(
    "lock [id...]",
    "write a lock file of packages and tools",
    () => import("../commands/upkeep/lock.js"),
    "lock",
  ).option("--check", "change nothing, and exit 1 if they differ from the lock");
  command(
    "gc",
    "delete unused installs and removed servers' data",
    () => import("../commands/upkeep/gc.js"),
    "gc",
  ).option("--dry-run", "only say what it would free");
  command(
    "doctor",
    "test the sandbox and keychain on this machine",
    () => import("../commands/upkeep/doctor.js"),
    "doctor",
  )
    .option("--suite", "also run the security regression scenarios")
    .option("--junit [file]", "with --suite: a JUnit report, to a file or stdout");
  command(
    "redact",
    "copy stdin to stdout with credentials masked",
    () => import("../commands/upkeep/redact.js"),
    "redact",
  ).option("--pii", "also mask personal data");
};
