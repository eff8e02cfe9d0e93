import type { PublicKey } from "../schema/report.ts";

/** SHA-256 of the key's 32 bytes. Uses web APIs only, as the page runs it too. */
export async function computeFingerprint(key: PublicKey): Promise<string> {
  const bytes = Uint8Array.fromBase64(key.x, { alphabet: "base64url" });
  return new Uint8Array(await crypto.subtle.digest("SHA-256", bytes)).toHex();
}
