#!/usr/bin/env node
/**
 * Runs the bundled CLI from V8's code cache, which Node 20 does not keep by itself. The cache is code, so it lives in
 * the state directory, where no server can reach. Each command has its own, holding just the functions that it runs.
 */
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { setFlagsFromString } from "node:v8";
import { Script } from "node:vm";
import { stateRoot } from "../state/directory.js";
import { CodeCache } from "./code-cache.js";

declare const SCRIPT_DIGEST: string;

const filename = fileURLToPath(new URL("main.bundle.js", import.meta.url));
const command = process.argv.find((word) => word === "serve" || word === "call") ?? "other";
const cache = new CodeCache(stateRoot(process.env), command, `${SCRIPT_DIGEST} ${process.version} ${process.arch}`);

// Loading the SDK allocates fast; without this the young heap is collected a dozen times on its way to size.
setFlagsFromString("--semi-space-growth-factor=8");

const cachedData = cache.read();
const script = new Script(readFileSync(filename, "latin1"), { filename, cachedData });
if (!cachedData || script.cachedDataRejected) process.once("exit", () => cache.write(script.createCachedData()));
script.runInThisContext()(createRequire(import.meta.url), import.meta.url);
