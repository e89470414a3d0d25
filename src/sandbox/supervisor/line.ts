/** The gateway's side of a supervisor: how it is started, and the line to it. */

import { constants } from "node:os";
import { join } from "node:path";
import { writeAtomically } from "../../base/atomic.js";
import { attempt } from "../../base/errors.js";
import { Caller } from "../linux/caller.js";
import { Descriptor, serve } from "../linux/descriptor.js";
import type { Passed } from "../linux/helper.js";
import {
  AF_UNIX,
  call,
  ints,
  MSG_DONTWAIT,
  MSG_NOSIGNAL,
  O_CLOEXEC,
  SOCK_SEQPACKET,
  SOL_SOCKET,
  waitingOn,
  words,
} from "../linux/libc.js";
import type { Findings } from "../project/rules.js";
import { BRIEFING_FD, type Briefing } from "./layout.js";
import PROGRAM from "./main.js?bundled";
import { FINDINGS_FILE, LONGEST_PACKET, RELOAD, type Report, SEAL, SOCKET_CALL, type Tell } from "./messages.js";

/** Answers a sandbox's calls on TCP sockets. */
export interface Sockets {
  handle(caller: Caller): Promise<void>;
  close(): void;
}

/**
 * A shell starts the sandbox and then becomes its supervisor, so that the two load side by side. Descriptors 3 to 6 are
 * the helper's, 7 and 8 the supervisor's, 5 is koffi for both, and 9 carries the server's input past the shell.
 */
const SIDE_BY_SIDE = `exec 9<&0
loader=$1; shift
"$@" <&9 7<&- 8<&- 9<&- &
exec "$0" -e "$loader" syscall-supervisor $! </dev/null >/dev/null 3<&- 4<&- 6<&- 9<&-`;
const LOADER = `eval(JSON.parse(require("fs").readFileSync(${BRIEFING_FD},"utf8")).program)`;
const SCM_RIGHTS = 1;
const SHUT_WR = 1;
const packet = Buffer.alloc(LONGEST_PACKET);

export function supervised(argv: readonly string[]): string[] {
  return ["/bin/sh", "-c", SIDE_BY_SIDE, process.execPath, LOADER, ...argv];
}

export class SupervisorLine {
  /** For the supervisor to inherit, from `LINE_FD` on. */
  readonly files: readonly Passed[];
  readonly #line: Descriptor;
  readonly #directory: string;
  readonly #tell: Tell;
  /** One for each order that has not been answered. Each is told whether it was carried out. */
  readonly #waiting: ((isDone: boolean) => void)[] = [];
  #taker: { readonly listener: Descriptor; readonly sockets: Sockets } | undefined;

  constructor(briefing: Briefing, tell: Tell) {
    const pair = ints(0, 0);
    call("socketpair", AF_UNIX, SOCK_SEQPACKET | O_CLOEXEC, 0, pair);
    this.#line = new Descriptor(pair.readInt32LE(0));
    this.#directory = briefing.directory;
    this.#tell = tell;
    this.files = [{ fd: pair.readInt32LE(4) }, { data: JSON.stringify({ ...briefing, program: PROGRAM }) }];
    void serve(this.#line, () => this.#receive());
  }

  /** Hands the supervisor the filter's listener, and waits until it is ready. Closing the line closes both arguments. */
  async introduce(listener: Descriptor, sockets: Sockets, server: number): Promise<void> {
    this.#taker = { listener, sockets };
    const body = ints(server);
    const rights = ints(20, 0, SOL_SOCKET, SCM_RIGHTS, listener.fd);
    const vector = words(body, body.length);
    call("sendmsg", this.#line.fd, words(0, 0, vector, 1, rights, rights.length, 0), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (!(await this.#answer())) throw new Error("Its supervisor ended without a reason.");
  }

  /** A report is sent before its call is answered, so this brings in all that the server has met so far. */
  catchUp(): void {
    for (let left = this.#line.closed ? 0 : waitingOn(this.#line.fd); left > 0 && !this.#line.closed; )
      left -= this.#receive();
  }

  /** Resolves once every change so far has been reported, and its journal is complete. */
  async seal(): Promise<void> {
    await this.#order(SEAL);
  }

  async tellOf(findings: Findings): Promise<void> {
    if (this.#line.closed) return;
    writeAtomically(join(this.#directory, FINDINGS_FILE), JSON.stringify(findings));
    await this.#order(RELOAD);
  }

  /** The supervisor then ends every process, as it does when the gateway dies, and can still send its last reports. */
  hangUp(): void {
    if (!this.#line.closed) call("shutdown", this.#line.fd, SHUT_WR);
  }

  close(): void {
    attempt(() => this.catchUp());
    this.#line.close();
    this.#taker?.listener.close();
    this.#taker?.sockets.close();
    this.#taker = undefined;
    for (const settle of this.#waiting.splice(0)) settle(false);
  }

  async #order(order: number): Promise<void> {
    const isSent = attempt(() => call("send", this.#line.fd, Buffer.of(order), 1, MSG_DONTWAIT | MSG_NOSIGNAL));
    if (isSent) await this.#answer();
  }

  #answer(): Promise<boolean> {
    return new Promise((settle) => this.#waiting.push(settle));
  }

  /** Gives the packet's length. */
  #receive(): number {
    const length = call("recv", this.#line.fd, packet, packet.length, MSG_DONTWAIT);
    if (length === 0) this.close();
    else if (packet[0] === SOCKET_CALL) this.#take(Buffer.from(packet.subarray(1, length)));
    else {
      const report: Report = JSON.parse(packet.toString("utf8", 1, length));
      if (report.type === "done") this.#waiting.shift()?.(true);
      else this.#tell(report);
    }
    return length;
  }

  #take(notification: Buffer): void {
    if (!this.#taker) return;
    const caller = new Caller(this.#taker.listener, notification);
    this.#taker.sockets.handle(caller).catch((error) => caller.fail(error, constants.errno.ECONNREFUSED));
  }
}
