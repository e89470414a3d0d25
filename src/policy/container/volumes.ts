/** Reads the values of `-v`, `--mount` and `--tmpfs`. */
import { posix } from "node:path";
import { GateError } from "../../base/errors.js";
import { unsupported } from "./command-line.js";

export interface Volume {
  /** A `bind` is a path of the user's. A `volume` is the server's own, by its name or else by its target. */
  readonly type: "bind" | "volume" | "tmpfs";
  readonly source: string;
  /** Empty for a grant of the entry's own, which appears at its real path. */
  readonly target: string;
  readonly readOnly: boolean;
}

const ENGINE_SOCKET = /(^|\/)(docker|podman|containerd|crio)[\w.-]*\.sock\/?$/;
const IDLE_OPTIONS = ["rw", "z", "Z", "cached", "delegated", "consistent", "private", "rprivate"];
const MOUNT_KEYS: ReadonlyMap<string, string> = new Map([
  ...["type", "consistency", "tmpfs-size", "tmpfs-mode", "relabel"].map((key) => [key, key] as const),
  ...["source", "src"].map((key) => [key, "source"] as const),
  ...["target", "destination", "dst"].map((key) => [key, "target"] as const),
  ...["readonly", "ro"].map((key) => [key, "readonly"] as const),
]);

export function volumeOf(text: string): Volume {
  const parts = text.split(":");
  const [source = "", target = "", options = "rw", ...more] = parts.length === 1 ? ["", text] : parts;
  const unknown = [...options.split(","), ...more].find((option) => ![...IDLE_OPTIONS, "ro"].includes(option));
  if (unknown !== undefined) throw unsupported(`The option "${unknown}" of -v ${text}`);
  const type = /^(\w[\w.-]*)?$/.test(source) ? "volume" : "bind";
  return checked({ type, source, target, readOnly: [...options.split(","), ...more].includes("ro") }, `-v ${text}`);
}

export function mountOf(text: string): Volume {
  const fields = new Map(
    text.split(",").map((field) => {
      const [, written = "", value = "true"] = /^([^=]*)(?:=(.*))?$/s.exec(field) ?? [];
      const key = MOUNT_KEYS.get(written.toLowerCase());
      if (!key) throw unsupported(`The option "${written}" of --mount ${text}`);
      return [key, value];
    }),
  );
  const { type = "volume", source = "", target = "", readonly = "false" } = Object.fromEntries(fields);
  if (type !== "bind" && type !== "volume" && type !== "tmpfs") throw unsupported(`--mount type=${type}`);
  return checked({ type, source, target, readOnly: !/^(false|0)$/i.test(readonly) }, `--mount ${text}`);
}

export function tmpfsOf(text: string): Volume {
  return checked({ type: "tmpfs", source: "", target: text.replace(/:.*/s, ""), readOnly: false }, `--tmpfs ${text}`);
}

function checked(volume: Volume, flag: string): Volume {
  const { type, source, target } = volume;
  if ([source, target].some((path) => ENGINE_SOCKET.test(path))) {
    const cause = `${flag} hands over the Docker socket, and with it this whole machine.`;
    throw new GateError("sandbox_unavailable", cause, "Remove it.");
  }
  if (!target.startsWith("/") || (type === "bind" && source === "") || /\$\{?\(?\w/.test(source)) {
    const hint = `Write ./folder:/absolute/path. There is no shell, so a variable is written \${ENV:NAME}.`;
    throw new GateError("config_invalid", `${flag} does not say what to mount where.`, hint);
  }
  return { ...volume, target: posix.resolve(target) };
}
