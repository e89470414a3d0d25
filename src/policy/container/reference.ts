/** An image's name, read as docker reads it. */
import { GateError } from "../../base/errors.js";

export interface Reference {
  /** A host, with its port if it has one. */
  readonly registry: string;
  /** With its registry and with no tag, such as `docker.io/library/alpine`. */
  readonly name: string;
  /** `:tag` or `@digest`. */
  readonly version: string;
}

export const DOCKER_HUB = "docker.io";
export const DIGEST = /^sha256:[0-9a-f]{64}$/;

const HOST = /^(?:[a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(?::\d{1,5})?$/;
const REPOSITORY = /^([a-z0-9][a-z0-9._/-]{0,254})(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?$/;

export function referenceOf(written: string): Reference {
  const [first = "", ...rest] = written.split("/");
  const namesHost = rest.length > 0 && /[.:]|^localhost$/.test(first);
  const host = namesHost ? first.toLowerCase() : DOCKER_HUB;
  const [, repository, tag, digest] = REPOSITORY.exec(namesHost ? rest.join("/") : written) ?? [];
  if (!repository || !HOST.test(host) || repository.split("/").some((part) => !/^[a-z0-9]/.test(part))) {
    const hint = "Write it as registry/name:tag, in lower case, and give each flag its own word.";
    throw new GateError("config_invalid", `"${written}" is not the name of an image.`, hint);
  }
  const registry = registryNamed(host);
  const library = registry === DOCKER_HUB && !repository.includes("/") ? "library/" : "";
  return { registry, name: `${registry}/${library}${repository}`, version: digest ?? tag ?? ":latest" };
}

export function registryNamed(host: string): string {
  return /^(index|registry-1|registry\.hub)\.docker\.(io|com)(:443)?$|^docker\.io:443$/.test(host)
    ? DOCKER_HUB
    : host.replace(/:443$/, "");
}

/** With its tag or digest. */
export function requestFor({ name, version }: Reference): string {
  return name + version;
}
