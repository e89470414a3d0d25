/** All that `protect` would approve, for whoever asks to see it. */

import { backendRow, describe } from "../../advice/words/describe.js";
import type { Places } from "../../policy/paths.js";
import { keyText, type Row, table } from "../../redact/layout.js";
import { labelled } from "../additions/grants.js";
import type { Target } from "../destination.js";
import type { Found } from "../hosts/found.js";
import { byServer, type Item, type Left, type Move, type ProtectPlan, tokenNames } from "../plan.js";
import { short } from "./columns.js";

export function planDetails({ moves, left }: Pick<ProtectPlan, "moves" | "left">, places: Places): string {
  return [
    ...byServer(moves).flatMap((own) => {
      const target = own[0]?.target;
      return target ? block(target.id, rowsOf(target, own, places)) : [];
    }),
    ...left.map((each) => leftBlock(each, places)),
  ].join("\n\n");
}

export function leftBlock({ failure: { message, hint }, ...left }: Left, places: Places): string {
  return block(`${keyText(left.server.name)} is left alone`, [
    ["Agent", [whereIs(left, places)]],
    tokensRow([left]),
    ["Because", message.split("\n")],
    ["Next", hint ? hint.split("\n") : []],
  ]);
}

function rowsOf(target: Target, own: readonly Move[], places: Places): Row[] {
  const { configFile, places: its, env } = target.destination.gateway.project;
  return [
    ["Agent", own.map((move) => whereIs(move, places))],
    tokensRow(own),
    ["Note", [...new Set(own.flatMap(({ notes }) => notes))]],
    ["Data", own.flatMap(({ data }) => (data ? `is copied from ${short(data.from, places)}` : []))],
    ["Config", [`${short(configFile, places)}${target.isNew ? "" : ", which has it already"}`]],
    ...(target.isApproved ? [] : [...describe(target.proposal, its), backendRow(target.proposal, env)]),
    ["Implied", labelled(target.grants)],
  ];
}

function tokensRow(items: readonly Item[]): Row {
  const names = tokenNames(items);
  return ["Tokens", names ? [`in clear text: ${names}`] : []];
}

function block(title: string, rows: readonly Row[]): string {
  return `${title}\n${table(rows).replace(/^/gm, "  ")}`;
}

function whereIs({ host, file, server }: Found, places: Places): string {
  const project = server.project === undefined ? "" : `, for ${server.project}`;
  return `${host.name}, as ${keyText(server.name)} in ${short(file, places)}${project}`;
}
