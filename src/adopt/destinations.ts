/** Which of our config files each host's entry belongs in. Each is opened when it is first needed. */
import { join } from "node:path";
import { HOSTS, type KnownHost } from "../config/hosts.js";
import { GateError } from "../errors.js";
import { type CoreOptions, GatewayCore } from "../manage/gateway.js";
import { CONFIG_DIRECTORY } from "../policy/paths.js";
import { realDisk } from "../sandbox/disk.js";
import { Destination } from "./destination.js";
import type { Found } from "./hosts/discover.js";

const OUR_FILE = join(CONFIG_DIRECTORY, "mcp.json");
/** A host that reads our file itself would start whatever we put there with no sandbox. Then they go here. */
const GATED_FILE = join(CONFIG_DIRECTORY, "gated.json");

export class Destinations {
  readonly #core: GatewayCore;
  readonly #options: CoreOptions;
  readonly #named: readonly KnownHost[];
  readonly #opened = new Map<string, Promise<Destination>>();
  readonly #cores: GatewayCore[] = [];

  /** `named` are the hosts that the user asked for by name. */
  constructor(core: GatewayCore, options: CoreOptions, named: readonly KnownHost[]) {
    this.#core = core;
    this.#options = options;
    this.#named = named;
  }

  users(): Promise<Destination> {
    return this.#open("user", { projectRoot: this.#core.project.places.projectRoot, user: true });
  }

  async of({ projectRoot, file, host }: Found): Promise<Destination> {
    const current = this.#core.project.places.projectRoot;
    if (projectRoot === undefined) return this.users();
    const usual = join(projectRoot, OUR_FILE);
    const given = projectRoot === current ? this.#core.project.configFile : usual;
    const configFile =
      given === usual && (await this.#isReadByHost(projectRoot)) ? join(projectRoot, GATED_FILE) : given;
    if (file === configFile) {
      const hint = `Run soba-gate approve. If ${host.name} starts it by itself, run soba-gate protect --host ${host.id}`;
      throw new GateError("not_approved", "It is in soba-gate's own config.", hint);
    }
    return this.#open(configFile, { projectRoot, configFile });
  }

  /** Whether it is one of our own entries, with nothing left to do. */
  async isApprovedInPlace({ projectRoot, file, server }: Found): Promise<boolean> {
    if (!projectRoot || file !== join(projectRoot, OUR_FILE) || (await this.#isReadByHost(projectRoot))) return false;
    return (await this.#approvedIn(projectRoot)).includes(String(server.fields.id ?? server.name));
  }

  async close(): Promise<void> {
    await Promise.all(this.#cores.map((core) => core.close()));
  }

  /** An approval of an entry there shows that the host goes through soba-gate already. */
  async #isReadByHost(projectRoot: string): Promise<boolean> {
    const { home } = this.#core.project.places;
    const readers = HOSTS.filter(({ projectFiles }) => projectFiles.some((name) => join(name) === OUR_FILE));
    if (readers.some((host) => this.#named.includes(host)) || realDisk.kind(join(projectRoot, GATED_FILE))) return true;
    const isInstalled = readers.some(({ installedAs }) => installedAs && realDisk.kind(join(home, installedAs)));
    return isInstalled && (await this.#approvedIn(projectRoot)).length === 0;
  }

  async #approvedIn(projectRoot: string): Promise<string[]> {
    const core = new GatewayCore({ projectRoot, user: false });
    try {
      await core.reload().catch(() => {});
      return core.fleet.servers.filter(({ store }) => store.consent.last()).map(({ id }) => id);
    } finally {
      await core.close();
    }
  }

  #open(key: string, options: CoreOptions): Promise<Destination> {
    if (!this.#opened.has(key)) {
      const core = new GatewayCore({ ...this.#options, ...options });
      const { projectRoot } = core.project.places;
      if (projectRoot !== this.#core.project.places.projectRoot)
        core.outlet.flags = ["--project", projectRoot, ...core.outlet.flags];
      this.#cores.push(core);
      this.#opened.set(key, Destination.open(core));
    }
    return this.#opened.get(key) as Promise<Destination>;
  }
}
