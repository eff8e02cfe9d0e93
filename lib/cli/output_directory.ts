import fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { SignedReport } from "../schema/report.ts";
import { createDiskFiles } from "../store/disk_files.ts";
import { writeText } from "../util/lines.ts";
import { createFile, getTemporaryPath, rejectInputOverwrite } from "../util/output_files.ts";
import { createOutputError } from "./files.ts";
import { RUN_FILES } from "./report_files.ts";
import { formatJson } from "./terminal.ts";

const ARCHIVE_DIRECTORY = "previous";
const LOCK_FILE = ".runbind.lock";
const LOCK_RETRY_MS = 50;

type Rename = [from: string, to: string];

/** Performs every rename or, if one fails, reverts those before it. */
function renameAll(renames: Rename[]): void {
  using rollback = new DisposableStack();
  for (const [from, to] of renames) {
    fs.renameSync(from, to);
    rollback.defer(() => fs.renameSync(to, from));
  }
  rollback.move();
}

/** Creates `previous/N`, with N greater than every existing number there. */
function createArchiveDirectory(outputDirectory: string): string {
  const parent = join(outputDirectory, ARCHIVE_DIRECTORY);
  fs.mkdirSync(parent, { recursive: true });
  const numbers = fs.readdirSync(parent).filter((name) => /^\d{1,15}$/.test(name)).map(Number);
  const path = join(parent, String(Math.max(0, ...numbers) + 1));
  fs.mkdirSync(path);
  return path;
}

/** Waits for an exclusive lock, which the operating system releases if its holder is killed. */
async function lockDirectory(path: string): Promise<Disposable> {
  const files = createDiskFiles(path);
  let lock;
  while (!(lock = files.tryLock(LOCK_FILE))) await sleep(LOCK_RETRY_MS);
  const cleanup = new DisposableStack();
  cleanup.defer(lock.release);
  cleanup.defer(() => fs.rmSync(join(path, LOCK_FILE), { force: true }));
  return cleanup;
}

/** The `--out` directory. Its files always belong to one run, and earlier runs are archived. */
export class OutputDirectory {
  readonly #temporaryPaths: Record<string, string>;
  readonly #resultsDescriptor: number;
  #writeError: unknown;

  /** Fails before any load if the directory is not writable, or a file of the run is an input. */
  constructor(readonly path: string, inputPaths: string[]) {
    rejectInputOverwrite(RUN_FILES.map((name) => join(path, name)), inputPaths);
    this.#temporaryPaths = Object.fromEntries(
      RUN_FILES.map((name) => [name, getTemporaryPath(join(path, name))]),
    );
    try {
      fs.mkdirSync(path, { recursive: true });
      if (this.#listExistingFiles().length > 0) {
        fs.mkdirSync(join(path, ARCHIVE_DIRECTORY), { recursive: true });
      }
      this.#resultsDescriptor = fs.openSync(this.#temporaryPaths["results.jsonl"], "wx");
    } catch (error) {
      throw createOutputError(error);
    }
  }

  /** A write error is deferred to `publishReport`, so that the run still completes in the store. */
  readonly writeResults = (lines: string): void => {
    try {
      if (!this.#writeError) {
        writeText(lines, (bytes) => fs.appendFileSync(this.#resultsDescriptor, bytes));
      }
    } catch (error) {
      this.#writeError = error;
    }
  };

  #listExistingFiles(): string[] {
    return RUN_FILES.filter((name) =>
      fs.lstatSync(join(this.path, name), { throwIfNoEntry: false })
    );
  }

  /**
   * Writes and syncs all three files before it renames any. Returns the directory that the earlier
   * run was moved to, if there was one.
   */
  async publishReport(signed: SignedReport): Promise<string | undefined> {
    const { renderReportHtml } = await import("../web/report_html.ts");
    try {
      if (this.#writeError) throw this.#writeError;
      fs.fsyncSync(this.#resultsDescriptor);
      createFile(this.#temporaryPaths["report.html"], await renderReportHtml(signed));
      createFile(this.#temporaryPaths["report.json"], `${formatJson(signed)}\n`);
      // Without the lock, the renames of concurrent runs could interleave and mix their files.
      using _lock = await lockDirectory(this.path);
      const existing = this.#listExistingFiles();
      const archive = existing.length > 0 ? createArchiveDirectory(this.path) : undefined;
      // report.json is archived first and published last, so it never exists in an incomplete set.
      renameAll([
        ...existing.reverse().map((name): Rename => [join(this.path, name), join(archive!, name)]),
        ...RUN_FILES.map((name): Rename => [this.#temporaryPaths[name], join(this.path, name)]),
      ]);
      return archive;
    } catch (error) {
      throw createOutputError(error, "storage");
    }
  }

  [Symbol.dispose](): void {
    fs.closeSync(this.#resultsDescriptor);
    for (const path of Object.values(this.#temporaryPaths)) fs.rmSync(path, { force: true });
  }
}
