/** Routes each question that arises while one server works to a caller. Over stdio before 2026-07-28, its questions carry no mark of their request. */

import { ServerClock } from "../../client/deadline.js";
import type { Reply } from "../../client/messages.js";
import type { Decision } from "../../policy/calls.js";
import type { Ability } from "../../policy/pins.js";
import type { Abilities, CallOptions, PromptRequest } from "../api.js";
import type { Asker, Memory } from "./asker.js";

export interface CallContext extends Omit<CallOptions, "logLevel"> {
  /** All such callers lead to one user, so a question that may be another's can go to this one, if it says so. */
  readonly sharesUser?: boolean;
}

/** What a caller's own callbacks get after the request. */
export interface Origin {
  /** The server's own name for its question. */
  readonly key?: string;
  /** Whether it may belong to another request. */
  readonly uncertain: boolean;
}

export interface Chosen {
  /** Empty when it is for the gateway's own callbacks. */
  readonly caller: CallContext;
  readonly uncertain: boolean;
}

/** Forms are always declared, since one can be declined. URLs and sampling are declared only if there is a callback. */
export function abilitiesIn(...hosts: readonly Abilities[]): Ability[] {
  const able: Ability[] = ["form"];
  if (hosts.some(({ elicitUrl }) => elicitUrl)) able.push("url");
  if (hosts.some(({ sample }) => sample)) able.push("sampling");
  return able;
}

export class PromptRouter {
  readonly clock = new ServerClock();
  readonly #asker: Asker;
  readonly #calls: CallContext[] = [];

  constructor(asker: Asker) {
    this.#asker = asker;
  }

  /** Until the function that this returns is called, the server may ask this caller. */
  join(call: CallContext): () => void {
    this.#calls.push(call);
    return () => void this.#calls.splice(this.#calls.indexOf(call), 1);
  }

  /** Picks who answers a server's question: a request in flight, or else one that waits for the start. Undefined if there is none. */
  choose(ability: keyof Abilities, sent: readonly CallContext[]): Chosen | undefined {
    const callers = sent.length > 0 ? sent : this.#calls;
    const caller = callers.at(-1);
    if (!caller) return undefined;
    const uncertain = callers.some((other) => other[ability] !== caller[ability]);
    return { caller: !uncertain || callers.every(({ sharesUser }) => sharesUser) ? caller : {}, uncertain };
  }

  /** Our own prompts are about the server, not about one request, so any caller can take them. */
  ask(request: PromptRequest, memory: Memory, caller = this.#calls.at(-1)): Promise<Decision> {
    return this.clock.pausedFor(() => this.#asker.ask(request, caller?.prompt, memory, !caller));
  }

  relay(show: () => Reply | Promise<Reply>, signal: AbortSignal, takesTurn: boolean): Promise<Reply> {
    return this.clock.pausedFor(() => this.#asker.relay(show, signal, takesTurn));
  }
}
