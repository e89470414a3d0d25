import { test } from "vitest";
import { bubblewrap } from "../../src/sandbox/bwrap.js";
import { backendHere, obstacleTo } from "../../src/sandbox/choice.js";
import { landlock } from "../../src/sandbox/landlock/backend.js";

/** The back end that this run's servers get, unless a test forces another. */
export const BACKEND = backendHere(process.env);
export const hasBubblewrap = !obstacleTo(bubblewrap);
export const hasLandlock = !obstacleTo(landlock);

/** For a test that runs `bwrap` itself, or is about what only that back end does. */
export const bubblewrapTest = test.skipIf(!hasBubblewrap || BACKEND !== "bubblewrap");

/** A file in a server's HOME, as code to run inside: where HOME is depends on the back end. */
export const inHome = (name) => `process.env.HOME + ${JSON.stringify(`/${name}`)}`;

/** The same for a file of the installed package that the server runs from. */
export const inPackage = (name) => `process.argv[1].split("/node_modules/")[0] + ${JSON.stringify(`/${name}`)}`;
