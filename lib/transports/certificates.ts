import { X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import type { Advice } from "../util/advice.ts";
import { readRuntimeCertificates } from "./runtime_settings.ts";
import { getHostname } from "./transport.ts";

const pinnedByHostname = new Map<string, string | undefined>();

function findPinnedCertificates(hostname: string): string | undefined {
  try {
    const text = readRuntimeCertificates();
    const isPinned = text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g)
      ?.map((pem) => new X509Certificate(pem))
      .some((cert) => cert.ca && cert[isIP(hostname) ? "checkIP" : "checkHost"](hostname));
    return isPinned ? text : undefined;
  } catch {
    // DENO_CERT is unset or unreadable, so Deno's default trust store applies.
    return undefined;
  }
}

/**
 * The content of DENO_CERT, if it holds a CA certificate that names the host of `url`, as
 * `openssl req -x509` generates by default. Deno rejects such a server certificate unless it is
 * passed to `node:tls` as `ca`, which requires that exact certificate and checks its name and dates.
 */
export function readPinnedCertificates(url: URL): string | undefined {
  if (url.protocol !== "https:") return undefined;
  return pinnedByHostname.getOrInsertComputed(getHostname(url), findPinnedCertificates);
}

/**
 * Explains `message`, the error of a request to `endpoint`, if it concerns the server's certificate.
 * The explanation names DENO_CERT, which is the same runtime setting in every interface.
 */
export function diagnoseCertificateError(
  message: string,
  endpoint: string,
): { explanation: string; advice: Advice[] } | undefined {
  if (!/certificate/i.test(message) || message.startsWith("HTTP ")) return undefined;
  const url = new URL(endpoint);
  const hostname = getHostname(url);
  const command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem " +
    `-subj /CN=engine -addext basicConstraints=CA:FALSE -addext subjectAltName=` +
    `${isIP(hostname) ? "IP" : "DNS"}:${hostname}`;
  const regenerationAdvice = `generate a new one with \`${command}\` and set DENO_CERT=cert.pem`;
  const advice: Advice[] = [];
  let explanation: string;
  if (/expired|not.?(yet.?valid|valid.?yet)/i.test(message)) {
    explanation = "renew the server's certificate, or check this machine's clock";
  } else if (/altnames|not.?valid.?for.?name/i.test(message)) {
    explanation = `the server's certificate does not name ${hostname}; use a URL that it names, ` +
      `or ${regenerationAdvice}`;
  } else if (!/CaUsedAsEndEntity|self-signed certificate$/.test(message)) {
    explanation = "set DENO_CERT to the certificate of the server's certificate authority";
  } else if (/CaUsedAsEndEntity/.test(message) && readPinnedCertificates(url)) {
    explanation =
      `the server's certificate is marked CA:TRUE, which fetch rejects; ${regenerationAdvice}`;
    const purpose = "without a proxy to keep the current certificate";
    advice.push({ action: "set", field: "client.transport", value: "socket", purpose });
  } else {
    explanation = "the server's certificate is self-signed or marked CA:TRUE, and is accepted " +
      `only if it names ${hostname} and is in DENO_CERT; correct that, or ${regenerationAdvice}`;
  }
  return { explanation, advice };
}
