/** What a server can touch and why, in the words that `approve` and `explain` show. */

import { relative } from "node:path";
import { realPath } from "../../base/disk.js";
import type { Neighbour } from "../../gate/approval/neighbours.js";
import type { Proposal } from "../../gate/approval/proposal.js";
import { sourceHostsOf } from "../../install/programs/launchers.js";
import { masked } from "../../policy/config/credentials.js";
import type { RemoteEntry, StdioEntry } from "../../policy/config/entry.js";
import { variablesIn } from "../../policy/config/placeholders.js";
import { requestFor } from "../../policy/container/reference.js";
import { mountsProject, opensCredentials } from "../../policy/derive.js";
import { inWords } from "../../policy/limiting/arguments.js";
import { formatHostRule } from "../../policy/network.js";
import { isWithin, outermost, type Places } from "../../policy/paths.js";
import type { Row } from "../../redact/layout.js";
import { printableJson } from "../../redact/printable.js";
import { describeBackend } from "../../sandbox/choice.js";
import { hasSandbox } from "../../sandbox/machine.js";
import { flowsRow } from "./flows.js";
import { surroundingRows } from "./surroundings.js";

const ORIGINS = {
  system: "a system program",
  toolchain: "your own toolchain",
  project: "this project, which can change it later",
  registry: "a package registry",
  remote: "",
  unknown: "nowhere yet: the program was not found",
} as const;

const OTHER_HOSTS = {
  allow: "any public host",
  ask: "you are asked about any public host that is not granted",
  deny: "",
} as const;

const SAMPLING = {
  allow: ["it may use your agent's model without asking"],
  ask: ["each use of your agent's model asks first"],
  deny: [],
} as const;

export function describe(subject: Proposal, places: Places): Row[] {
  const entry = masked(subject.entry);
  const { trustMode, tools, sampling } = subject.permissions;
  const variables = variablesIn(subject.entry);
  return [
    ...(entry.transport === "stdio" ? localRows(entry, subject) : remoteRows(entry)),
    ["Is given", variables.length > 0 ? [`your ${variables.join(", ")}`] : []],
    ["Trust", [trustMode]],
    ...(subject.sandboxed ? sandboxRows(subject, places) : []),
    ...surroundingRows(subject, places),
    [
      "Calls",
      [
        tools.otherwise === "ask" ? "each one asks first" : "run without asking",
        ...(tools.only ? [`only these tools: ${tools.only.join(", ")}`] : []),
        ...Object.entries(tools.rules).map(([pattern, verdict]) => `${pattern}: ${verdict}`),
        ...(entry.permissions.rules ?? []).map((rule) => `${inWords(rule)}: ${rule.then}`),
      ],
    ],
    [
      "Requests",
      subject.sandboxed
        ? subject.requests.map(({ written, allowed }) => `${written}: only ${allowed.join(", ") || "none"}`)
        : [],
    ],
    flowsRow(subject),
    ["Labels", entry.labels ? [printableJson(entry.labels)] : []],
    ["Sampling", SAMPLING[sampling]],
    ["Warning", risks(subject, places)],
  ];
}

/** What the user should weigh before approving, and see again in `explain`. */
export function risks({ entry, permissions, sandboxed }: Proposal, places: Places): string[] {
  const opened = [...new Set([...permissions.read, ...permissions.write])].filter(
    (path) => path !== places.projectRoot,
  );
  const local = entry.transport === "stdio";
  return [
    local && !sandboxed && `${unconfinedLabel()}: it can use all of your files and the whole network.`,
    !local && entry.trustMode === "safe" && 'A remote server cannot be sandboxed, so "safe" counts as "normal".',
    sandboxed &&
      !mountsProject({ places }) &&
      "The project holds your credentials (it is HOME, or the like), so it is hidden.",
    ...opened.map((path) => opensCredentials(path, { places, realPath }) && `${path} holds your credentials.`),
    permissions.unixSockets && "It can use any unix socket among the files that it can read.",
    !sandboxed && entry.permissions.requests !== undefined && "With no sandbox, its rules on requests do nothing.",
    !entry.pinTools &&
      "Its tools are not pinned, so they can change without notice. Each of them is treated as a tool that sends or changes something.",
  ].filter((risk) => risk !== false);
}

/** Where there is no sandbox at all, no word of ours suggests one. */
export function unconfinedLabel(): string {
  return hasSandbox() ? "UNSANDBOXED" : "NOT CONFINED";
}

export function backendRow({ underLandlock }: Proposal, env: NodeJS.ProcessEnv): Row {
  return ["Back end", underLandlock ? describeBackend(env) : []];
}

export function neighbourRows(neighbours: readonly Neighbour[]): Row[] {
  const kept = neighbours.flatMap(({ id, code }) => outermost(code).map((path) => `${path}, which ${id} runs`));
  const ids = neighbours.map(({ id }) => id).join(", ");
  return [
    ["Read-only", kept],
    [
      "Warning",
      ids
        ? [
            `${ids} has more permissions than this server. This server cannot change the files listed as read-only, but it can change any other file that ${ids} loads from the same folders.`,
          ]
        : [],
    ],
  ];
}

function localRows(entry: StdioEntry, { program, terms, image }: Proposal): Row[] {
  return [
    ["Runs", [[entry.command, ...entry.args].map(quoted).join(" ")]],
    [
      "From",
      [
        image?.container ? `the image ${requestFor(image.container.reference)}` : ORIGINS[terms.origin],
        ...(program?.request
          ? sourceHostsOf(program.request).map((host) => `and ${host}`)
          : program
            ? [program.path]
            : []),
      ],
    ],
    ["In", entry.cwd === "." ? [] : [entry.cwd]],
    ["Sets", Object.entries(entry.env).map(([name, value]) => `${name}=${quoted(value)}`)],
  ];
}

function remoteRows({ url, headers, auth }: RemoteEntry): Row[] {
  const { type, ...settings } = auth;
  return [
    ["Connects", [url]],
    ["Headers", Object.entries(headers).map(([name, value]) => `${name}: ${value}`)],
    ["Auth", [type, ...Object.entries(settings).map(([key, value]) => `${key}: ${String(value)}`)]],
  ];
}

function sandboxRows({ entry, terms, permissions, program, personal, image }: Proposal, places: Places): Row[] {
  const { read, write, network, installNetwork, listen, secrets, keepsHome } = permissions;
  const fixed = [...terms.read, ...terms.write];
  const named = (path: string): string => {
    const inProject = relative(places.projectRoot, path);
    // A user-level server is granted the same part of each project that it runs in.
    if (personal && isWithin(places.projectRoot, path) && !fixed.includes(path))
      return `${inProject ? `${inProject} in ` : ""}the current project (here, ${path})`;
    return path === places.projectRoot ? `the project, ${path}` : path;
  };
  const toolchain = ((program?.request ? program.request.project?.mounts : program?.mounts) ?? []).filter(
    (path) => !read.some((granted) => isWithin(granted, path)),
  );
  const ports = network.openPorts ? `, on ports ${[...new Set(network.openPorts)].join(", ")}; others ask` : "";
  const hosts = [...network.granted.map(formatHostRule), OTHER_HOSTS[network.otherPublicHosts] + ports].filter(Boolean);
  return [
    [
      "Reads",
      [
        ...read.map(named),
        ...toolchain.map((path) => `${path} (to run it)`),
        image ? "its image" : "system directories",
      ],
    ],
    [
      "Writes",
      [
        ...write.map(named),
        `its own /tmp and HOME${keepsHome ? " (its HOME is kept between runs)" : ", wiped on exit"}`,
      ],
    ],
    ["Network", hosts.length > 0 ? hosts : ["none"]],
    [
      "Only in",
      personal && entry.transport === "stdio"
        ? Object.entries(entry.projects ?? {}).map(([root, grants]) => `${root}: ${printableJson(grants)}`)
        : [],
    ],
    ["Install", installNetwork.map((rule) => `may also reach ${formatHostRule(rule)}`)],
    ["Listens", listen.map((port) => `on localhost:${port}, for any program on this machine`)],
    [
      "Stand-ins",
      Object.entries(secrets).map(
        ([name, rules]) =>
          `the server gets a made-up ${name}, and the real one is sent only to ${rules.map(formatHostRule).join(", ")}`,
      ),
    ],
  ];
}

function quoted(word: string): string {
  return /^[\w@%+=:,./~${}[\]-]+$/.test(word) ? word : printableJson(word);
}
