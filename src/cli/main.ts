import { run } from "./program.js";

// A reader such as `head` may close the pipe early.
process.stdout.on("error", () => process.exit(process.exitCode));

void run(process.argv.slice(2)).then((exitCode) => {
  process.exitCode = exitCode;
  // Exit once the output is out: a lookup or a prompt that nobody waits for must not hold the process.
  process.stdout.write("", () => process.stderr.write("", () => process.exit()));
});
