import { createPublicKey } from "node:crypto";
import { createInputError } from "../util/error.ts";
import type { PublicKey } from "../schema/report.ts";

export interface SigningKey {
  privateKey: CryptoKey;
  publicKey: PublicKey;
}

function createPublicJwk(x: string): PublicKey {
  return { kty: "OKP", crv: "Ed25519", x };
}

function decodePem(pem: string): Uint8Array<ArrayBuffer> {
  // An environment variable often holds a PEM with its line breaks written as `\n`.
  return Uint8Array.fromBase64(pem.replace(/-----[A-Z ]+-----|\\n|\s/g, ""));
}

/** A new Ed25519 private key, as PKCS#8. */
export async function generateKeyPem(): Promise<string> {
  const pair = await crypto.subtle.generateKey("Ed25519", true, ["sign"]) as CryptoKeyPair;
  const der = new Uint8Array(await crypto.subtle.exportKey("pkcs8", pair.privateKey));
  return `-----BEGIN PRIVATE KEY-----\n${der.toBase64()}\n-----END PRIVATE KEY-----\n`;
}

export async function importSigningKey(pem: string): Promise<SigningKey> {
  try {
    const der = decodePem(pem);
    const privateKey = await crypto.subtle.importKey("pkcs8", der, "Ed25519", true, ["sign"]);
    const { x } = await crypto.subtle.exportKey("jwk", privateKey);
    return { privateKey, publicKey: createPublicJwk(x!) };
  } catch {
    const message = "the signing key is not an Ed25519 private key in PKCS#8 PEM";
    throw createInputError("invalid_key", message);
  }
}

export function exportPublicKeyPem(key: PublicKey): string {
  return String(createPublicKey({ key, format: "jwk" }).export({ type: "spki", format: "pem" }));
}

/** Reads a public key given as PEM, as a JWK, or as a JWK's `x` alone. */
export async function parsePublicKey(text: string): Promise<PublicKey> {
  const trimmed = text.trim();
  try {
    const jwk = createPublicJwk(trimmed.startsWith("{") ? JSON.parse(trimmed).x : trimmed);
    const key = trimmed.startsWith("-----")
      ? await crypto.subtle.importKey("spki", decodePem(trimmed), "Ed25519", true, ["verify"])
      : await crypto.subtle.importKey("jwk", jwk, "Ed25519", true, ["verify"]);
    const bytes = new Uint8Array(await crypto.subtle.exportKey("raw", key));
    if (bytes.length === 32) {
      return createPublicJwk(bytes.toBase64({ alphabet: "base64url", omitPadding: true }));
    }
  } catch {
    // Every encoding fails with the same error, below.
  }
  const message = "the key is not an Ed25519 public key as PEM, a JWK or a JWK's x";
  throw createInputError("invalid_key", message);
}
