/** Who answers while one server works. Its questions and connections carry no mark of the call that caused them. */
import type { CallOptions, ElicitRequest, PromptRequest } from "../api.js";
import { ServerClock } from "../client/deadline.js";
import type { Reply } from "../client/messages.js";
import type { Asker, Memory } from "../core/asker.js";
import type { Decision } from "../policy/calls.js";

export class Audience {
  readonly clock = new ServerClock();
  readonly #asker: Asker;
  readonly #calls: CallOptions[] = [];

  constructor(asker: Asker) {
    this.#asker = asker;
  }

  get hasCalls(): boolean {
    return this.#calls.length > 0;
  }

  /** Until the function that this returns is called, the newest such call gets the questions. */
  join(call: CallOptions): () => void {
    this.#calls.push(call);
    return () => void this.#calls.splice(this.#calls.indexOf(call), 1);
  }

  ask(request: PromptRequest, memory: Memory): Promise<Decision> {
    return this.clock.whileAsking(() => this.#asker.ask(request, this.#calls.at(-1)?.prompt, memory));
  }

  async relay(request: ElicitRequest): Promise<Reply> {
    const call = this.#calls.at(-1);
    return call ? this.clock.whileAsking(() => this.#asker.relay(request, call.elicit)) : { action: "decline" };
  }
}
