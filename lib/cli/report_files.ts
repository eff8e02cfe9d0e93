import { constants } from "node:buffer";
import { dirname, join } from "node:path";
import type { PublicKey } from "../schema/report.ts";
import { parsePublicKey } from "../signing/keys.ts";
import { getStoredReport } from "../store/stored_reports.ts";
import { type CliContext, resolveUserPath } from "./context.ts";
import { isDirectory, readTextFile } from "./files.ts";
import { openStoreFromEnvironment } from "./store_environment.ts";

const RUN_ID_PREFIX = /^[0-9a-f][0-9a-f-]{3,23}$/;
const MAX_KEY_BYTES = 65_536;
/** A report is written from one string, so the longest string is the only limit on reading it. */
const MAX_REPORT_BYTES = constants.MAX_STRING_LENGTH;

/** The files of a run under `--out`, in the order in which they are published. */
export const RUN_FILES = ["results.jsonl", "report.html", "report.json"];

/** Parses the `--key` values, each a path or a literal key. Defaults to the store's trusted keys. */
export async function loadTrustedKeys(
  keyFlags: string[] | undefined,
  context: CliContext,
): Promise<PublicKey[]> {
  if (!keyFlags) {
    const store = openStoreFromEnvironment(context);
    return store.getTrustedKeys().finally(() => store.close());
  }
  return await Promise.all(keyFlags.map(async (key) => {
    const isLiteral = /^\s*(-----|\{|[\w-]{43}$)/.test(key) &&
      await isDirectory(resolveUserPath(context, key)) === undefined;
    return parsePublicKey(
      isLiteral ? key : await readTextFile(resolveUserPath(context, key), "the key", MAX_KEY_BYTES),
    );
  }));
}

/** Returns the absolute path of `location`. If no such file exists, it may be a stored run's id. */
export async function resolveReportLocation(
  location: string,
  context: CliContext,
): Promise<string> {
  const path = resolveUserPath(context, location);
  if (!RUN_ID_PREFIX.test(location) || await isDirectory(path) !== undefined) return path;
  using cleanup = new DisposableStack();
  const store = openStoreFromEnvironment(context);
  cleanup.defer(store.close);
  const report = getStoredReport(store, store.runs.getByPrefix(location));
  return dirname((report as { path: string }).path);
}

/** `location` is a report file, or a run's directory or id. `path` is the file that was read. */
export async function readReportFile(
  location: string,
  context: CliContext,
): Promise<{ text: string; path: string }> {
  const resolved = await resolveReportLocation(location, context);
  const path = await isDirectory(resolved) ? join(resolved, "report.json") : resolved;
  return { text: await readTextFile(path, "the report", MAX_REPORT_BYTES), path };
}
