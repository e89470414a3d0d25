/** TLS to an outside host, always verified, against the default roots and those that the user has added. */
import { existsSync, readFileSync } from "node:fs";
import { isIP } from "node:net";
import { connect, createSecureContext, rootCertificates, type SecureContext } from "node:tls";
import type { Connect } from "./tcp.js";
import { opening } from "./tcp.js";

const contexts = new Map<string, SecureContext>();

export function overTls(plain: Connect, host: string, env: NodeJS.ProcessEnv): Connect {
  return async () => {
    const secure = connect({
      socket: await plain(),
      host,
      servername: isIP(host) ? undefined : host,
      secureContext: trustedBy(env),
      // Spelled out, so that NODE_TLS_REJECT_UNAUTHORIZED cannot switch it off.
      rejectUnauthorized: true,
      ALPNProtocols: ["http/1.1"],
    });
    return opening(secure, "the TLS handshake timed out", (done) => secure.once("secureConnect", done));
  };
}

function trustedBy(env: NodeJS.ProcessEnv): SecureContext | undefined {
  const files = [...new Set([env.NODE_EXTRA_CA_CERTS, env.SSL_CERT_FILE])].filter(
    (file) => file && existsSync(file),
  ) as string[];
  if (files.length === 0) return undefined;
  const key = files.join("\0");
  const ca = (): string[] => [...rootCertificates, ...files.map((file) => readFileSync(file, "utf8"))];
  if (!contexts.has(key)) contexts.set(key, createSecureContext({ ca: ca() }));
  return contexts.get(key);
}
