/** Every package that an install holds. It says what they are, and never where they come from. */

import * as z from "zod/mini";
import { GateError } from "../../base/errors.js";
import { advise, cli } from "../../base/hint.js";

const NAME = String.raw`(?:@\w[\w.~-]*/)?[\w~-][\w.~-]*`;
const text = (pattern: string): z.ZodMiniString<string> => z.string().check(z.regex(new RegExp(`^(?:${pattern})$`)));
const ranges = z.optional(z.record(text(NAME), text(String.raw`(?:npm:${NAME}@?)?(?!\.)[\w.^~<>=*+| -]*`)));
const words = z.optional(z.union([z.string(), z.array(z.string())]));
const ownFile = z.string().check(z.refine((path) => !path.startsWith("/") && !path.split(/[/\\]/).includes("..")));
const flag = z.optional(z.boolean());

/** What npm or Bun must be told of a package before it has fetched it. Any other key is dropped. */
const aboutSchema = z.object({
  dependencies: ranges,
  optionalDependencies: ranges,
  peerDependencies: ranges,
  peerDependenciesMeta: z.optional(z.record(z.string(), z.object({ optional: flag }))),
  optionalPeers: words,
  bundleDependencies: words,
  bin: z.optional(z.union([ownFile, z.record(z.string(), ownFile)])),
  binDir: z.optional(ownFile),
  os: words,
  cpu: words,
  libc: words,
  optional: flag,
  peer: flag,
  inBundle: flag,
  bundled: flag,
  hasInstallScript: flag,
});

export const ABOUT_KEYS = Object.keys(aboutSchema.shape);

/** A tree that a registry alone can supply. Only such a one is written to a lock, or taken from one. */
export const lockableTree = z.array(
  z
    .object({
      name: text(NAME),
      version: text(String.raw`\d[\w.+!-]*`),
      integrity: text(String.raw`(?:sha\d+[-:][\w+/=]+(?: (?!$)|$))*`),
      path: z.optional(text(`node_modules/${NAME}(?:/node_modules/${NAME})*`)),
      about: z.optional(aboutSchema),
    })
    .check(z.refine(({ integrity, about }) => integrity !== "" || about?.inBundle === true)),
);

export type Tree = z.infer<typeof lockableTree>;
export type Package = Tree[number];

export function lockNotFollowed(cause: string): GateError {
  return new GateError(
    "install_failed",
    `The lock does not fit this server: ${cause}`,
    advise`Find out who changed it. To replace it, run ${cli("update")} on the server, then ${cli("lock")}`,
  );
}
