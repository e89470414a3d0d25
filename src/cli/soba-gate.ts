#!/usr/bin/env node
import { main } from "./program.js";

// A reader such as `head` may close the pipe early.
process.stdout.on("error", () => process.exit(process.exitCode));
process.exitCode = await main(process.argv.slice(2));
// Exit once the output is out: a lookup or a prompt that nobody waits for must not hold the process.
process.stdout.write("", () => process.stderr.write("", () => process.exit()));
