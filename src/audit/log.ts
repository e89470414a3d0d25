/** Writes the log. `append` returns only once the kernel has the whole record, and throws otherwise. */

import { closeSync, fstatSync, fsyncSync, ftruncateSync, openSync, writeSync } from "node:fs";
import { hostname, userInfo } from "node:os";
import { join } from "node:path";
import { attempt, GateError, messageOf } from "../base/errors.js";
import { withReserve } from "../base/reserve.js";
import { privateDirectory } from "../base/state-directory.js";
import { VERSION } from "../base/version.js";
import { printableJson } from "../redact/printable.js";
import { ChainKey, HEAD_DIRECTORY, LOG_DIRECTORY, logPath, newChainName, overflowTag, writeHead } from "./chain.js";
import { type AuditEvent, type AuditRecord, FORMAT_VERSION, isServerInitiated } from "./events.js";
import { fieldsOf, type RecordRedactor } from "./fields.js";
import { pruneWhenDue, retentionOf } from "./retention.js";

/** Retention removes whole files, so no file may grow or stay open for ever. */
const LARGEST_FILE_BYTES = 32 * 1024 * 1024;
const OLDEST_FILE_MS = 24 * 3600 * 1000;

/**
 * How much one server may add to a process's file of its own accord. The rest goes to overflow files of that server's,
 * which retention counts apart, so that no server can push calls out of the log.
 */
const INITIATED_BYTES_PER_FILE = 256 * 1024;

const WRITTEN = Symbol("written");

/** Proof that the log holds an event. Only `AuditLog.append` can make one, and it can be redeemed once. */
export class Receipt<Event extends AuditEvent> {
  #event: Event | undefined;

  constructor(key: typeof WRITTEN, event: Event) {
    if (key !== WRITTEN) throw new Error("Only the audit log makes receipts.");
    this.#event = event;
  }

  static redeem<Event extends AuditEvent>(receipt: Receipt<Event>): Event {
    const event = receipt.#event;
    if (!event) throw new Error("This receipt has been redeemed.");
    receipt.#event = undefined;
    return event;
  }
}

export interface AuditOptions {
  readonly stateRoot: string;
  readonly project: string;
  readonly env: NodeJS.ProcessEnv;
  onRecord(record: AuditRecord): void;
}

interface OpenChain {
  readonly name: string;
  readonly key: ChainKey;
  readonly descriptor: number;
  readonly openedAt: number;
  bytes: number;
  records: number;
  mac: string;
  /** By server, the bytes of the records that it has initiated. */
  readonly initiated: Map<string, number>;
}

export class AuditLog {
  readonly #options: AuditOptions;
  /** The process's own file under "", and each overflow file under its server's tag. */
  readonly #chains = new Map<string, OpenChain>();

  constructor(options: AuditOptions) {
    this.#options = options;
  }

  append<Event extends AuditEvent>(server: string, event: Event, masks: RecordRedactor): Receipt<Event> {
    const { project, onRecord } = this.#options;
    const write = (chain: OpenChain): AuditRecord => {
      const fields = fieldsOf(event, masks, (text) => chain.key.mac("arguments", text));
      return this.#write(chain, event.type, fields, project, server);
    };
    const record = this.#guarded(() => {
      const own = this.#currentChain("");
      if (!isServerInitiated(event)) return write(own);
      const used = own.initiated.get(server) ?? 0;
      if (used > INITIATED_BYTES_PER_FILE) return write(this.#currentChain(overflowTag(project, server)));
      const before = own.bytes;
      const written = write(own);
      own.initiated.set(server, used + own.bytes - before);
      return written;
    });
    onRecord(record);
    return new Receipt(WRITTEN, event);
  }

  /** Throws now what `append` would throw later. */
  open(): void {
    this.#guarded(() => this.#currentChain(""));
  }

  close(): void {
    for (const tag of this.#chains.keys()) this.#closeChain(tag);
  }

  #guarded<T>(work: () => T): T {
    try {
      return withReserve(this.#options.stateRoot, work);
    } catch (error) {
      if (error instanceof GateError && error.code === "usage") throw error;
      throw new GateError(
        "audit_unavailable",
        `The audit log in ${join(this.#options.stateRoot, LOG_DIRECTORY)} cannot be written, so nothing was done: ${messageOf(error)}`,
        "Free some space or fix its permissions, or point SOBA_GATE_HOME at a writable directory.",
      );
    }
  }

  #closeChain(tag: string): void {
    const chain = this.#chains.get(tag);
    if (!chain) return;
    this.#chains.delete(tag);
    try {
      this.#write(chain, "close", {});
      fsyncSync(chain.descriptor);
      writeHead(this.#options.stateRoot, chain.name, chain.key, chain.records, true);
    } catch {
      // Every record is in place, and `audit verify` reports the chain as unfinished.
    } finally {
      closeSync(chain.descriptor);
    }
  }

  #currentChain(tag: string): OpenChain {
    const chain = this.#chains.get(tag);
    const now = Date.now();
    if (chain) {
      // Writing to a file that was deleted succeeds, and records nothing.
      const exists = fstatSync(chain.descriptor).nlink > 0;
      if (exists && chain.bytes <= LARGEST_FILE_BYTES && now - chain.openedAt <= OLDEST_FILE_MS) return chain;
      this.#closeChain(tag);
    }
    const opened = this.#openChain(now, tag);
    this.#chains.set(tag, opened);
    return opened;
  }

  #openChain(now: number, tag: string): OpenChain {
    const { stateRoot, env } = this.#options;
    for (const directory of [LOG_DIRECTORY, HEAD_DIRECTORY]) privateDirectory(stateRoot, directory);
    const retention = retentionOf(stateRoot, env);
    const key = new ChainKey(stateRoot, true);
    const pruned = pruneWhenDue(stateRoot, key, retention);
    const name = newChainName(new Date(now).toISOString(), tag);
    const descriptor = openSync(logPath(stateRoot, name), "ax", 0o600);
    const chain = { name, key, descriptor, openedAt: now, bytes: 0, records: 0, mac: name, initiated: new Map() };
    try {
      writeHead(stateRoot, name, key, 0, false);
      this.#write(chain, "open", { pid: process.pid, version: VERSION, ...whose(), ...(pruned > 0 && { pruned }) });
      return chain;
    } catch (error) {
      closeSync(descriptor);
      throw error;
    }
  }

  #write(chain: OpenChain, type: string, fields: object, project?: string, server?: string): AuditRecord {
    const time = new Date().toISOString();
    const record = { v: FORMAT_VERSION, seq: chain.records, time, type, project, server, ...fields };
    const { line, mac } = chain.key.seal(chain.mac, printableJson(record));
    const bytes = Buffer.byteLength(line);
    if (writeSync(chain.descriptor, line) < bytes) {
      // Half a record would break the chain for the records that follow once there is room again.
      ftruncateSync(chain.descriptor, chain.bytes);
      throw new Error("The disk is full.");
    }
    chain.bytes += bytes;
    chain.records++;
    chain.mac = mac;
    return record;
  }
}

/** A file that is shipped elsewhere has to say where it came from. A container's user may have only a number. */
function whose(): object {
  return { "user.name": attempt(() => userInfo().username), "user.id": process.getuid?.(), "host.name": hostname() };
}
