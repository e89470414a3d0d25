/** One server's way into the audit log. */
import type { AuditEvent } from "../audit/events.js";
import type { AuditLog, Receipt } from "../audit/log.js";
import type { Sanitizer } from "../redact/sanitizer.js";

export class Recorder {
  readonly #log: AuditLog;
  readonly #server: string;
  readonly #sanitizer: Sanitizer;

  constructor(log: AuditLog, server: string, sanitizer: Sanitizer) {
    this.#log = log;
    this.#server = server;
    this.#sanitizer = sanitizer;
  }

  /** For what is about to be done. If this throws, it must not be. */
  before<Event extends AuditEvent>(event: Event): Receipt<Event> {
    return this.#log.append(this.#server, event, this.#sanitizer);
  }

  /** For what has happened already: a log that cannot be written must not hide the outcome or keep a process alive. */
  after(event: AuditEvent): void {
    try {
      this.before(event);
    } catch {
      // The next decision meets the same fault, and is refused.
    }
  }

  /** Throws now what `before` would throw later. */
  check(): void {
    this.#log.open();
  }
}
