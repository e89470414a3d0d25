/** What `protect` would do with each entry of each host. */

import type { Failure, GateError } from "../base/errors.js";
import type { Secret } from "../redact/secret.js";
import type { Carried } from "./carried-data.js";
import type { Target } from "./destination.js";
import type { Health } from "./health.js";
import type { Unreadable } from "./hosts/discover.js";
import type { Found } from "./hosts/found.js";
import type { Fields } from "./import/foreign.js";
import { refused } from "./obstacles.js";

/** One entry of one host. */
export interface Item extends Found {
  /** What lies in it in clear text, by the name of its place. */
  readonly tokens: ReadonlyMap<string, Secret>;
  /** Whether it goes through soba-gate already. */
  readonly isGated: boolean;
}

export interface Move extends Item {
  /** What the entry is to launch from now on. */
  readonly launch: Fields;
  /** Absent for an entry that serves several servers. */
  readonly target?: Target;
  /** The tokens that stay in the entry, by their variables. */
  readonly left: ReadonlyMap<string, Secret>;
  readonly notes: readonly string[];
  readonly data?: Carried;
  /** For an entry that goes through soba-gate already. */
  readonly mends?: Health;
  /** Whether git tracks its file. */
  readonly isTracked: boolean;
  /** Whether it came with a clone, for a host that does not tell if the user has agreed to run it. */
  readonly isDoubtful: boolean;
}

export interface Left extends Item {
  readonly failure: Failure;
}

export interface ProtectPlan {
  readonly moves: readonly Move[];
  readonly left: readonly Left[];
  readonly already: readonly Found[];
  readonly unreadable: readonly Unreadable[];
  /** Why tokens stay in hosts' files, if any must. */
  readonly keychainFault?: Failure;
}

/** The entries of all hosts that come to start one server. */
export function byServer(moves: readonly Move[]): Move[][] {
  const groups = new Map<object, Move[]>();
  for (const move of moves) groups.set(move.target ?? move, [...(groups.get(move.target ?? move) ?? []), move]);
  return [...groups.values()];
}

export function tokenNames(items: readonly Item[]): string {
  return [...new Set(items.flatMap(({ tokens }) => [...tokens.keys()]))].join(", ");
}

/** The plan with some of its entries left alone. */
export function without(
  whole: ProtectPlan,
  isSpared: (move: Move) => boolean,
  why: (move: Move) => Failure,
): ProtectPlan {
  const spared = whole.moves.filter(isSpared).map((move) => ({ ...move, failure: why(move) }));
  return withoutHeldBack({
    ...whole,
    moves: whole.moves.filter((move) => !isSpared(move)),
    left: [...whole.left, ...spared],
  });
}

/** Entries that a host merges into one server change together, or not at all. */
export function heldBack({ host, server, mends }: Move, staying: readonly Found[]): GateError | undefined {
  if (!host.merges || mends) return undefined;
  const other = staying.find(
    (each) => each.host === host && each.server.name === server.name && !each.refusal?.isUnread,
  );
  const message = `${host.name} merges it with the entry in ${other?.file}, which stays as it is.`;
  return other && refused({ message, hint: "Fix that entry first." });
}

export function withoutHeldBack(whole: ProtectPlan): ProtectPlan {
  const why = (move: Move): GateError | undefined => heldBack(move, whole.left);
  return whole.moves.some(why)
    ? without(
        whole,
        (move) => why(move) !== undefined,
        (move) => why(move) as GateError,
      )
    : whole;
}
