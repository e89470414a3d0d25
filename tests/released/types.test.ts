// A program that compiled against a release's types must compile against today's.
import { spawnSync } from "node:child_process";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../support/scratch.js";
import { REPOSITORY } from "../support/world.js";
import { unpack } from "./machine.mjs";
import { RELEASES, recordOf } from "./records.js";

const ENTRY_POINTS = {
  ".": "index",
  "./redact": "redact/index",
  "./soba": "hosts/soba/index",
  "./testing": "testing/index",
};

/** Types whose values a program makes. Today's may accept more. All others it receives, and today's may say more. */
const GIVEN = [
  ...[
    "Answer",
    "Browser",
    "CallOptions",
    "CredentialStore",
    "Elicit",
    "GatewayOptions",
    "Prompt",
    "Reply",
    "ToolReference",
  ],
  ...["SobaOptions", "SobaPrompt", "SobaRegistry", "Host", "HostSession", "StdioHostOptions", "Misbehaviour"],
];

const { exports } = JSON.parse(readFileSync(join(REPOSITORY, "package.json"), "utf8"));
const today = (entry) => join(REPOSITORY, exports[entry].types.replace(".d.ts", ".js"));

function checksOf(entry, declarations) {
  const types = [
    ...[...declarations.matchAll(/^export type \{(.*)\}/gm)].flatMap(([, names]) => names.match(/\w+/g)),
    ...[...declarations.matchAll(/^export (?:interface|type) (\w+)/gm)].map(([, name]) => name),
    ...[...declarations.matchAll(/^export \{.*/gm)].flatMap(([line]) => line.match(/(?<=\btype )\w+/g) ?? []),
  ];
  return [
    `import * as Then from "./${ENTRY_POINTS[entry]}.js";`,
    `import * as Now from ${JSON.stringify(today(entry))};`,
    "const values: typeof Then = Now;",
    ...[...new Set(types)].flatMap((name) => {
      const [from, to] = GIVEN.includes(name) ? ["Then", "Now"] : ["Now", "Then"];
      return [
        `const fits${name} = (value: ${from}.${name}): ${to}.${name} => value;`,
        // An optional member that is gone leaves the two assignable.
        `const keeps${name} = (key: keyof Then.${name}): keyof Now.${name} => key;`,
      ];
    }),
  ].join("\n");
}

function compile(files) {
  const directory = scratch({ "package.json": '{"type":"module"}' });
  unpack(directory, files);
  // New error codes are promised not to be a break, so the release's list is left open at today's.
  const errors = join(directory, "errors.d.ts");
  writeFileSync(errors, readFileSync(errors, "utf8").replace("export type ErrorCode", "export type ReleasedCode"));
  appendFileSync(errors, `export type ErrorCode = import(${JSON.stringify(today("."))}).ErrorCode;`);
  const programs = Object.entries(ENTRY_POINTS).map(([entry, path], index) => {
    writeFileSync(join(directory, `${index}.ts`), checksOf(entry, files[`${path}.d.ts`].text));
    return `${index}.ts`;
  });
  appendFileSync(
    join(directory, "0.ts"),
    '\nconst codes = (code: import("./errors.js").ReleasedCode): Now.ErrorCode => code;',
  );
  const flags = [
    "--noEmit",
    "--strict",
    "--skipLibCheck",
    "--module",
    "nodenext",
    "--target",
    "es2022",
    "--types",
    "node",
  ];
  const { status, stdout } = spawnSync(
    process.execPath,
    [
      join(REPOSITORY, "node_modules/typescript/bin/tsc"),
      ...flags,
      "--typeRoots",
      join(REPOSITORY, "node_modules/@types"),
      ...programs,
    ],
    { cwd: directory, encoding: "utf8" },
  );
  return { status, stdout };
}

test.each(RELEASES)("the types of %s still fit", (release) => {
  expect(compile(recordOf(release, "types"))).toEqual({ status: 0, stdout: "" });
});

test("a lost member, option, answer or error code would be seen", () => {
  const files = recordOf("4c4c330", "types");
  for (const [file, after, more] of [
    ["gateway/api.d.ts", "interface GatedTool {", "lostMember: string;"],
    ["gateway/api.d.ts", "interface CallOptions {", "lostOption?: string;"],
    ["gateway/api.d.ts", "type Answer =", '"lostAnswer" |'],
    ["errors.d.ts", "EXIT_CODES: {", "lostCode: 1;"],
  ])
    files[file].text = files[file].text.replace(after, `${after} ${more}`);
  const { stdout } = compile(files);
  for (const lost of ["lostMember", "lostOption", "lostAnswer", "lostCode"]) expect(stdout).toContain(lost);
});
