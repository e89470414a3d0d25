/** A certificate authority for one run of one server. Its key cannot be exported, and only that sandbox trusts it. */
import "reflect-metadata/lite";
import { KeyObject, randomBytes, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 24 * 3600 * 1000;
const NAME = "CN=soba-gate stand-in authority";

export interface Authority {
  readonly certificate: string;
  issue(host: string): Promise<{ key: string; cert: string }>;
}

export async function createAuthority(): Promise<Authority> {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, false, ["sign", "verify"]);
  const sign = async (
    subject: string,
    publicKey: webcrypto.CryptoKey,
    extensions: x509.Extension[],
  ): Promise<string> => {
    const certificate = await x509.X509CertificateGenerator.create({
      serialNumber: `01${randomBytes(15).toString("hex")}`,
      subject,
      issuer: NAME,
      notBefore: new Date(Date.now() - DAY_MS),
      notAfter: new Date(Date.now() + 365 * DAY_MS),
      signingAlgorithm: ALGORITHM,
      publicKey,
      signingKey: keys.privateKey,
      // Python 3.13 refuses a chain without key identifiers.
      extensions: [
        ...extensions,
        await x509.SubjectKeyIdentifierExtension.create(publicKey),
        await x509.AuthorityKeyIdentifierExtension.create(keys.publicKey),
      ],
    });
    return `${certificate.toString("pem")}\n`;
  };
  return {
    certificate: await sign(NAME, keys.publicKey, [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ]),
    async issue(host) {
      const leaf = await webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);

      const cert = await sign("CN=soba-gate", leaf.publicKey, [
        new x509.SubjectAlternativeNameExtension([{ type: isIP(host) ? "ip" : "dns", value: host }]),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      ]);
      return { cert, key: KeyObject.from(leaf.privateKey).export({ type: "pkcs8", format: "pem" }).toString() };
    },
  };
}
