/**
 * Which server a URI belongs to, where `serve` has several.
 *
 * A server claims a URI by listing it, by a template that fits it, or by naming it in a result. The host sees a URI as
 * it is while only one server claims it, and otherwise as `soba-gate://<server>/<uri>`. A URI that two claim leads to
 * neither, unless the host already had it from one of them. So no server can have another's read sent to itself.
 */
import { fitsGlob } from "../../policy/calls.js";

const SCHEME = "soba-gate://";
const REMEMBERED_PER_SERVER = 10_000;
const LONGEST_REMEMBERED = 2_048;

export interface Address {
  readonly server: string;
  readonly uri: string;
}

export type Templates = readonly (readonly [server: string, uriTemplate: string])[];

export class Uris {
  readonly #listed = new Map<string, Set<string>>();
  readonly #named = new Map<string, Set<string>>();
  #given = new Map<string, string>();

  list(server: string, uris: readonly string[]): void {
    this.#listed.set(server, new Set(uris));
  }

  /** Once every server has been heard, what only one of them lists stays its own for as long as it lists it. */
  settle(templates: Templates): void {
    const owned = [...this.#listed].flatMap(([server, uris]) =>
      [...uris].filter((uri) => this.shown({ server, uri }, templates) === uri).map((uri) => [uri, server] as const),
    );
    this.#given = new Map(owned);
  }

  /** For a URI in a result. */
  named(address: Address, templates: Templates): string {
    const { server, uri } = address;
    const uris = this.#named.get(server) ?? new Set();
    if (uri.length <= LONGEST_REMEMBERED && uris.size < REMEMBERED_PER_SERVER) this.#named.set(server, uris.add(uri));
    return this.shown(address, templates);
  }

  shown(address: Address, templates: Templates): string {
    const [owner, rival] = this.meaningsOf(address.uri, templates);
    return owner?.server === address.server && owner.uri === address.uri && !rival ? address.uri : qualified(address);
  }

  /** Two templates may fit the same URI whenever the fixed start of one continues the other's. */
  shownTemplate(address: Address, templates: Templates): string {
    const overlaps = (other: string): boolean => {
      const [ours = "", theirs = ""] = [address.uri, other].map((template) => template.split("{")[0]);
      return ours.startsWith(theirs) || theirs.startsWith(ours);
    };
    const contested = overlaps(SCHEME) || templates.some(([id, other]) => id !== address.server && overlaps(other));
    return contested ? qualified(address) : address.uri;
  }

  meaningsOf(uri: string, templates: Templates): Address[] {
    if (uri.startsWith(SCHEME)) {
      const [server = "", ...rest] = uri.slice(SCHEME.length).split("/");
      return [{ server, uri: rest.join("/") }];
    }
    const given = this.#given.get(uri);
    const claimants = given
      ? [given]
      : [
          ...[...this.#listed, ...this.#named].filter(([, uris]) => uris.has(uri)),
          ...templates.filter(([, template]) => fitsGlob(template.replace(/\{[^{}]*\}/g, "*"), uri)),
        ].map(([server]) => server);
    return [...new Set(claimants)].map((server) => ({ server, uri }));
  }
}

export function qualified({ server, uri }: Address): string {
  return `${SCHEME}${server}/${uri}`;
}
