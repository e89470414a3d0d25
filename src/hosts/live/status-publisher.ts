/** One gateway's side of `status`, `restart` and `watch`. It writes nothing until a server starts or a prompt is due. */

import { stampOf } from "../../base/document.js";
import { attempt, type ErrorCode } from "../../base/errors.js";
import { FileWatch } from "../../base/file-watch.js";
import type { Connection } from "../../client/connection.js";
import type { Answer, GatewayEvents, PromptRequest, ServerState } from "../../gate/api.js";
import type { Places } from "../../policy/paths.js";
import { offeringOf } from "../choices.js";
import { Presence, rollCallFile } from "./presence.js";
import { askWatchers, isWatched } from "./questions.js";
import { takeRestarts } from "./restarts.js";
import { keepFailure, publishRuns, type Run } from "./running.js";

/** These are the user's own doing, and `status` says so already. */
const NO_FAILURES: readonly ErrorCode[] = ["not_approved", "server_disabled"];

interface Shown {
  readonly id: string;
  readonly directory: string;
  readonly supervisor: {
    readonly state: ServerState;
    readonly restarts: readonly number[];
    readonly session: { readonly connection: Pick<Connection, "lifecycle" | "protocolVersion"> } | undefined;
  };
}

interface Published {
  readonly places: Places;
  /** Its name may be learnt late. */
  readonly host: { readonly name: string };
  servers(): readonly Shown[];
  restart(id: string): Promise<void>;
}

export class StatusPublisher {
  readonly #gateway: Published;
  readonly #changes = new Map<string, Pick<Run, "since" | "error">>();
  #presence: Presence | undefined;
  #rollCalls: FileWatch | undefined;
  #answered = "";
  #closed = false;

  constructor(gateway: Published) {
    this.#gateway = gateway;
  }

  readonly stateChanged = ({ server: id, state, error }: GatewayEvents["state"]): void => {
    const { places, host, servers } = this.#gateway;
    const time = new Date().toISOString();
    const failure = error && !NO_FAILURES.includes(error.code) ? error : undefined;
    const directory = servers().find((server) => server.id === id)?.directory;
    if (state === "stopped" || (state === "idle" && !failure)) this.#changes.delete(id);
    else this.#changes.set(id, { since: time, error: failure });
    if (failure && directory)
      attempt(() => keepFailure(places.stateRoot, directory, { time, host: host.name, error: failure }));
    attempt(() => this.#publish());
  };

  /** The way to ask the user through `watch`, if somebody watches. */
  readonly promptFor = (request: PromptRequest): (() => Promise<Answer | undefined>) | undefined => {
    const { places, host } = this.#gateway;
    const { title, text, fullText, signal } = request;
    if (!isWatched(places.stateRoot)) return undefined;
    const question = { project: places.projectRoot, host: host.name, title, text, fullText, ...offeringOf(request) };
    return async () => (this.#closed ? undefined : askWatchers(places.stateRoot, this.#appear(), question, signal));
  };

  close(): void {
    this.#closed = true;
    this.#rollCalls?.close();
    this.#presence?.end();
  }

  #appear(): Presence {
    const { stateRoot } = this.#gateway.places;
    this.#presence ??= new Presence(stateRoot, "gateways");
    this.#rollCalls ??= new FileWatch(
      () => [rollCallFile(stateRoot)],
      () => attempt(() => this.#answerRollCall()),
    );
    return this.#presence;
  }

  #answerRollCall(): void {
    const call = stampOf(rollCallFile(this.#gateway.places.stateRoot));
    if (call === this.#answered) return;
    this.#answered = call;
    const presence = this.#appear();
    presence.touch();
    takeRestarts(presence.directory, this.#gateway.restart);
    this.#publish();
  }

  #publish(): void {
    if (this.#closed) return;
    const { places, host, servers } = this.#gateway;
    const runs: Record<string, Run> = {};
    for (const { id, directory, supervisor } of servers()) {
      const change = this.#changes.get(id);
      const { lifecycle, protocolVersion } = supervisor.session?.connection ?? {};
      if (!change) continue;
      runs[directory] = {
        host: host.name,
        pid: process.pid,
        project: places.projectRoot,
        state: supervisor.state,
        ...change,
        restarts: supervisor.restarts.length,
        lifecycle,
        protocolVersion,
      };
    }
    if (this.#presence || Object.keys(runs).length > 0) publishRuns(this.#appear().directory, runs);
  }
}
