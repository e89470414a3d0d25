/** What `add` and `import` share: new entries in a draft of the file, and their literal tokens on the way to the keychain. */
import type { Draft } from "../config/edit.js";
import type { Fields } from "../config/import/foreign.js";
import { Literals } from "../config/import/literals.js";
import { variablesIn } from "../config/placeholders.js";
import { launchesItself, propose } from "../consent/proposal.js";
import { GateError } from "../errors.js";
import type { GatewayCore } from "../manage/gateway.js";
import type { Secret } from "../redact/secret.js";
import type { Session } from "./session.js";

type Adding = Pick<GatewayCore, "project" | "secrets" | "outlet">;

export class Additions {
  readonly #core: Adding;
  readonly #draft: Draft;
  readonly #literals: Literals;
  readonly #needed = new Map<string, Secret>();

  constructor(core: Adding, draft: Draft) {
    const [env, secrets] = [core.project.exported, core.secrets];
    this.#core = core;
    this.#draft = draft;
    const inUse = [
      ...secrets.list(),
      ...this.#draft.config.servers.flatMap(({ entry }) => (entry ? variablesIn(entry) : [])),
    ];
    this.#literals = new Literals((name, value) =>
      env[name] === undefined ? inUse.includes(name) : env[name] !== value,
    );
  }

  /** Returns the entry as it will be written. One that would not load leaves the draft as it was. */
  add(id: string, written: Fields): Fields {
    if (this.#draft.config.servers.some((server) => server.id === id)) {
      throw new GateError("usage", `There is already a server "${id}".`, "Pick another id, or edit that entry.");
    }
    const entry = this.#literals.lift(id, written);
    for (const secret of this.#literals.found.values()) this.#core.outlet.redactor.addFound(secret);
    this.#draft.addServer(id, entry, (server) => {
      const checked = propose(server, this.#core.project).entry;
      if (checked.transport === "stdio" && launchesItself(checked)) {
        throw new GateError("usage", "It launches soba-gate itself.", "Keep that entry in your host's config only.");
      }
      for (const [name, secret] of this.#literals.found) {
        if (variablesIn(checked).includes(name) && this.#core.project.exported[name] === undefined)
          this.#needed.set(name, secret);
      }
    });
    return entry;
  }

  /** Returns the names that were stored, and those that the user must still supply. */
  async save(session: Session, yes: boolean | undefined): Promise<{ stored: string[]; missing: string[] }> {
    this.#draft.save();
    const names = [...this.#needed.keys()];
    const question = `Store ${names.join(", ")} in the keychain?`;
    const wanted =
      names.length > 0 && (yes || (session.interactive && (await (await import("./prompt.js")).agreed(question))));
    const stored: string[] = [];
    try {
      for (const [name, secret] of wanted ? this.#needed : []) {
        await this.#core.secrets.set(name, secret);
        stored.push(name);
      }
    } catch (error) {
      session.complain(session.safe(error), "warning");
    }
    const missing = names.filter((name) => !stored.includes(name));
    for (const name of missing)
      session.note(`A literal token became \${ENV:${name}}. Export it, or run soba-gate secret set ${name}`);
    return { stored, missing };
  }
}
