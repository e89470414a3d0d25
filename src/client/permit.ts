/** The only thing that a connection will send: one request that was allowed and recorded, for one connection, once. */

import type { DecisionEvent } from "../audit/events.js";
import { Receipt } from "../audit/log.js";
import type { Decision, HostRequest, Ruling } from "../policy/calls.js";
import { decide } from "../policy/calls.js";
import { FROM_HOST, hasRow } from "../policy/operations.js";

export class Permit {
  readonly #connection: object;
  #request: HostRequest | undefined;

  private constructor(request: HostRequest, connection: object) {
    this.#request = request;
    this.#connection = connection;
  }

  /** Undefined unless the request is allowed. It is taken from the receipt, so what is sent is what was recorded. */
  static issue(
    ruling: Ruling,
    answer: Decision | undefined,
    receipt: Receipt<DecisionEvent>,
    connection: object,
  ): Permit | undefined {
    const { decision, method, subject, arguments: args, meta, task } = Receipt.redeem(receipt);
    if (decision !== "allow" || !decide(ruling, answer).allowed || !hasRow(FROM_HOST, method)) return undefined;
    return new Permit({ method, subject, arguments: args, meta, task }, connection);
  }

  static spend(permit: Permit, connection: object): HostRequest {
    const request = permit.#request;
    if (!request || permit.#connection !== connection)
      throw new Error("The permit is spent, or is for another connection.");
    permit.#request = undefined;
    return request;
  }
}
