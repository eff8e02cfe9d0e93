import { join } from "node:path";
import type { Command } from "commander";
import type { PublicKey } from "../../schema/report.ts";
import { computeFingerprint } from "../../signing/fingerprint.ts";
import { exportPublicKeyPem, generateKeyPem, importSigningKey } from "../../signing/keys.ts";
import { SIGNING_KEY_FILE } from "../../store/keys.ts";
import { createInputError, getErrorMessage } from "../../util/error.ts";
import { createFile } from "../../util/output_files.ts";
import { type CliContext, resolveUserPath } from "../context.ts";
import { openStoreFromEnvironment } from "../store_environment.ts";
import { printJson, sanitizeText } from "../terminal.ts";

interface KeygenFlags {
  out?: string;
  rotate?: boolean;
  json?: boolean;
}

export const HELP_FOOTER = `
The public key is printed on stdout; send it to those who verify your reports.

Examples:
  runbind keygen > runbind.pub       this installation's key, generated if it has none
  runbind keygen --rotate            replace it; earlier reports still verify here
  runbind keygen --out signing.pem   a separate key, for RUNBIND_SIGNING_KEY`;

interface KeyLocation {
  publicKey: PublicKey;
  /** The private key's file, or null if RUNBIND_SIGNING_KEY supplies the key. */
  path: string | null;
}

/** Generates a key in a new file of mode 0600. Throws if `path` exists. */
async function writeNewKey(path: string): Promise<KeyLocation> {
  const pem = await generateKeyPem();
  try {
    createFile(path, pem, 0o600);
  } catch (error) {
    throw createInputError("unwritable_file", `cannot write the key: ${getErrorMessage(error)}`);
  }
  return { publicKey: (await importSigningKey(pem)).publicKey, path };
}

/** Returns this installation's key, which is generated if absent or if `rotate` is set. */
async function loadInstallationKey(context: CliContext, rotate = false): Promise<KeyLocation> {
  const store = openStoreFromEnvironment(context);
  if (context.env.RUNBIND_SIGNING_KEY) {
    if (!rotate) return { publicKey: (await store.getSigningKey()).publicKey, path: null };
    const message = "RUNBIND_SIGNING_KEY is set; to rotate that key, generate another with " +
      "--out and update the variable";
    throw createInputError("key_from_environment", message);
  }
  if (!store.directory) {
    throw createInputError("no_store", "an in-memory store cannot persist a key; use --out FILE");
  }
  const { publicKey } = await (rotate ? store.rotateKey() : store.getSigningKey());
  return { publicKey, path: join(store.directory, SIGNING_KEY_FILE) };
}

async function runKeygen(flags: KeygenFlags, context: CliContext): Promise<void> {
  const { publicKey, path } = flags.out
    ? await writeNewKey(resolveUserPath(context, flags.out))
    : await loadInstallationKey(context, flags.rotate);
  const fingerprint = await computeFingerprint(publicKey);
  const pem = exportPublicKeyPem(publicKey);
  if (flags.json) {
    return printJson({ fingerprint, public_key: publicKey, pem, private_key_path: path });
  }
  console.error(`Key ${fingerprint}\nPrivate key: ${sanitizeText(path ?? "RUNBIND_SIGNING_KEY")}`);
  console.log(pem.trimEnd());
}

export function defineCommand(command: Command, context: CliContext): void {
  command
    .option("--out <file>", "write a new private key to this file, without using the store")
    .addOption(command.createOption("--rotate", "replace the store's key").conflicts("out"))
    .option("--json", "print one JSON document")
    .action((flags: KeygenFlags) => runKeygen(flags, context));
}
