import { createInputError } from "../util/error.ts";
import type { PublicKey } from "../schema/report.ts";
import {
  exportPublicKeyPem,
  generateKeyPem,
  importSigningKey,
  parsePublicKey,
  type SigningKey,
} from "../signing/keys.ts";
import { type Files, waitForLock, writeFileAtomic } from "./files.ts";
import { readStoredText } from "./stored_text.ts";

export const SIGNING_KEY_FILE = "keys/signing.pem";
const TRUSTED_DIRECTORY = "keys/trusted";
const MAX_KEY_BYTES = 65_536;

/** An Ed25519 private key as PKCS#8 PEM text, or the file that contains it. */
export type ConfiguredKey = string | { path: string };

export type KeyStore = ReturnType<typeof openKeyStore>;

async function loadConfiguredKey(key: ConfiguredKey): Promise<SigningKey> {
  try {
    const pem = typeof key === "string" ? key : await readStoredText(key, MAX_KEY_BYTES);
    return await importSigningKey(pem);
  } catch {
    // The cause is omitted, because it might quote the private key.
    const message = "the signing key is unreadable, or is not an Ed25519 private key as PKCS#8 PEM";
    throw createInputError("invalid_key", message)
      .withAdvice({ action: "check", field: "signing_key" });
  }
}

export function openKeyStore(files: Files, configuredKey?: ConfiguredKey) {
  const loadStoredKey = async (): Promise<SigningKey | null> => {
    const source = files.getSource(SIGNING_KEY_FILE);
    return source && importSigningKey(await readStoredText(source));
  };
  const loadCurrentKey = () => configuredKey ? loadConfiguredKey(configuredKey) : loadStoredKey();

  const trustKey = async (key: SigningKey): Promise<SigningKey> => {
    const hex = Uint8Array.fromBase64(key.publicKey.x, { alphabet: "base64url" }).toHex();
    const name = `${TRUSTED_DIRECTORY}/${hex}.pem`;
    const pem = exportPublicKeyPem(key.publicKey);
    if (!files.getSource(name)) await writeFileAtomic(files, name, pem);
    return key;
  };

  const generateKey = async (shouldReplace: boolean): Promise<SigningKey> => {
    const lock = await waitForLock(files, "keys/lock");
    try {
      const storedKey = await loadStoredKey();
      if (storedKey && !shouldReplace) return storedKey;
      if (storedKey) await trustKey(storedKey);
      const pem = await generateKeyPem();
      await writeFileAtomic(files, SIGNING_KEY_FILE, pem);
      return await importSigningKey(pem);
    } finally {
      lock!.release();
    }
  };

  return {
    /** Returns the configured key, or else the stored key, which is generated on first use. */
    getSigningKey: async () => trustKey(await loadCurrentKey() ?? await generateKey(false)),
    /** Replaces the stored key. The previous key remains trusted for verification. */
    rotateKey: async () => trustKey(await generateKey(true)),
    /** Returns the current key, if any, then every key in `keys/trusted`. Writes nothing. */
    async getTrustedKeys(): Promise<PublicKey[]> {
      const currentKey = (await loadCurrentKey())?.publicKey;
      const names = files.list(TRUSTED_DIRECTORY).filter((name) => name.endsWith(".pem")).sort();
      const keys = await Promise.all(names.map(async (name) => {
        const source = files.getSource(`${TRUSTED_DIRECTORY}/${name}`)!;
        return parsePublicKey(await readStoredText(source));
      }));
      return currentKey ? [currentKey, ...keys.filter((key) => key.x !== currentKey.x)] : keys;
    },
  };
}
