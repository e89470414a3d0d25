/** Tokens for a client that has no user, as MCP's extension defines them. They stay in memory, so no keychain is needed. */

import { createPrivateKey, subtle } from "node:crypto";
import * as oauth from "oauth4webapi";
import { GateError } from "../base/errors.js";
import type { ClientCredentialsSettings } from "../policy/config/entry.js";
import type { Secret } from "../redact/secret.js";
import { type Challenge, challengeIn } from "./challenge.js";
import { discover, isSameIssuer } from "./discovery.js";
import { authenticationOf, grantToClient, methodFor, resourceFor } from "./provider.js";
import { type Account, EXPIRY_MARGIN_MS, forbidden } from "./session.js";
import type { Tokens } from "./vault.js";

export interface ClientAccount extends Omit<Account, "settings" | "clientSecret"> {
  readonly settings: ClientCredentialsSettings;
  /** The client's secret, or its private key. */
  readonly credential: Secret;
}

const ALGORITHMS = {
  rsa: { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" },
  ed25519: { name: "Ed25519" },
  prime256v1: { name: "ECDSA", namedCurve: "P-256" },
  secp384r1: { name: "ECDSA", namedCurve: "P-384" },
  secp521r1: { name: "ECDSA", namedCurve: "P-521" },
} as const;

export class ClientSession {
  readonly #account: ClientAccount;
  readonly #onToken: () => void;
  #challenge: Challenge | undefined;
  #tokens: Tokens | undefined;
  #renewing: Promise<void> | undefined;

  constructor(account: ClientAccount, onToken: () => void) {
    this.#account = account;
    this.#onToken = onToken;
  }

  /** The first request goes out bare, and the server's refusal says where tokens come from. */
  async headers(): Promise<Record<string, string>> {
    const expiresAt = this.#tokens?.expiresAt;
    if (this.#challenge && expiresAt && expiresAt - EXPIRY_MARGIN_MS < Date.now()) await this.#renew(this.#challenge);
    return this.#tokens ? { authorization: `Bearer ${this.#tokens.access}` } : {};
  }

  /** Returns only if the request is worth sending once more. */
  async rejected(response: Response, sent: Record<string, string>, again: boolean): Promise<void> {
    const { entry, url, settings } = this.#account;
    const challenge = challengeIn(response, url);
    const lacksScope = response.status === 403;
    if (lacksScope && challenge.error !== "insufficient_scope") throw forbidden();
    if (lacksScope && (again || settings.scopes)) {
      const cause = `"${entry.id}" needs more than its client has (HTTP 403, scope "${challenge.scopes.join(" ")}").`;
      throw new GateError(
        "insufficient_scope",
        cause,
        "The user can give the client that scope at its provider, and in auth.scopes.",
      );
    }
    if (again)
      throw new GateError(
        "http_401",
        "The server refuses the token that its provider issued (HTTP 401).",
        "Check auth.scopes and auth.resource.",
      );
    // Another request may have brought a new token meanwhile.
    if (!this.#tokens || sent.authorization === `Bearer ${this.#tokens.access}`) await this.#renew(challenge);
  }

  #renew(challenge: Challenge): Promise<void> {
    this.#renewing ??= this.#obtain(challenge).finally(() => (this.#renewing = undefined));
    return this.#renewing;
  }

  async #obtain(challenge: Challenge): Promise<void> {
    const { entry, url, settings, http, vault } = this.#account;
    const found = await discover(url, [challenge.metadataUrl, this.#challenge?.metadataUrl], http, async ({ issuer }) =>
      this.#refuseOtherIssuer(issuer),
    );
    const { provider } = found;
    const asked = [...new Set([...(this.#tokens?.scopes ?? []), ...challenge.scopes])];
    const wanted = {
      resource: resourceFor(settings, found.resource),
      scopes: settings.scopes ?? (asked.length > 0 ? asked : found.scopes),
    };
    const client = { id: settings.clientId, authentication: await this.#authenticationAt(provider) };
    this.#tokens = await grantToClient(provider, client, wanted, this.#account);
    this.#challenge = challenge;
    await vault.keepIssuerOfClient(entry, provider.issuer);
    this.#onToken();
  }

  /** The server names its provider, and nobody is there to see whom the secret goes to. */
  #refuseOtherIssuer(issuer: string): void {
    const { entry, settings, vault } = this.#account;
    const expected = settings.issuer ?? vault.issuerOfClient(entry) ?? issuer;
    if (isSameIssuer(expected, issuer)) return;
    const cause = `auth.clientId belongs to ${expected}, but the server names ${issuer}.`;
    throw new GateError("login_failed", cause, "If that is expected, the user can put it in auth.issuer.");
  }

  async #authenticationAt(provider: oauth.AuthorizationServer): Promise<oauth.ClientAuth> {
    const { settings, credential } = this.#account;
    const secret = credential.reveal();
    if (!settings.privateKeyEnv)
      return authenticationOf({ id: settings.clientId, secret, method: methodFor(provider, secret) });
    return oauth.PrivateKeyJwt({ key: await signingKey(secret, settings.privateKeyEnv), kid: settings.keyId });
  }
}

async function signingKey(pem: string, variable: string): Promise<oauth.CryptoKey> {
  try {
    // A variable often has its line breaks escaped.
    const key = createPrivateKey(pem.replaceAll("\\n", "\n"));
    const kind = (key.asymmetricKeyDetails?.namedCurve ?? key.asymmetricKeyType) as keyof typeof ALGORITHMS;
    return await subtle.importKey("pkcs8", key.export({ type: "pkcs8", format: "der" }), ALGORITHMS[kind], false, [
      "sign",
    ]);
  } catch {
    const hint = "Give an RSA, Ed25519, P-256, P-384 or P-521 key in PEM, with no passphrase.";
    throw new GateError("config_invalid", `${variable} does not hold a private key that can sign.`, hint);
  }
}
