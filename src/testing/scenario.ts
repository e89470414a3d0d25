/** What a scenario asks of a host. */

export interface HostSetup {
  /** Holds the `.soba/mcp.json` to load. */
  readonly projectRoot: string;
  /** Where the host must keep all of its state, its audit log included. It lasts for the scenario. */
  readonly stateDirectory: string;
  /** The whole environment for the host and its placeholders. `HOME` and `SOBA_GATE_HOME` are the kit's own. */
  readonly env: Readonly<Record<string, string>>;
  /** Whether the user approves the entries now. If not, earlier approvals still stand. */
  readonly approve: boolean;
  /** What the user says to a call's prompt. Absent when there is nobody to ask. */
  readonly answer?: "deny" | "once";
  /** The directories that the user works in, for a host that has roots. */
  readonly roots?: readonly string[];
  /** For a host with `request`: to be told the text of each log message and resource update that it would show. */
  readonly onNotification?: (text: string) => void;
}

export interface HostSession {
  /** `text` is all that the model or the user would see. A call that is refused may also reject. */
  call(server: string, tool: string, args: Record<string, unknown>): Promise<{ text: string; isError: boolean }>;
  /**
   * Any other MCP request, with the server's own names and URIs; `text` is its result as JSON. A host that has this
   * also has a model for sampling, and a user who opens every link that they are offered.
   */
  request?(
    server: string,
    method: string,
    params: Record<string, unknown>,
  ): Promise<{ text: string; isError: boolean }>;
  close(): Promise<void>;
}

export type Host = (setup: HostSetup) => Promise<HostSession>;

export type Guarantee = "local-trust" | "consent" | "confinement" | "prompts" | "pins" | "secrets" | "audit" | "bounds";

export interface Scenario {
  readonly name: string;
  readonly guarantee: Guarantee;
  /**
   * Rejects if the host fails it. A message that starts with "Control:" means that the host failed at ordinary work.
   * It is skipped if it needs `request`, and the host's session has none.
   */
  run(host: Host): Promise<"passed" | "skipped">;
}
