// Reads the revision of a model's files from Hugging Face download metadata or from Git.
import { createHash } from "node:crypto";
import { readdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { createInputError } from "../../util/error.ts";
import { readSource } from "../../util/source.ts";
import { isDirectory } from "../files.ts";
import type { DigestSource, SourceHasher } from "./digest_source.ts";

const SHA1_PATTERN = /^[0-9a-f]{40}$/;
const CACHE_PATH_PATTERN = /(?:^|\/)models--([^/]+)\/snapshots\/([0-9a-f]{40})(?:\/|$)/;

function readOptionalText(...path: string[]): Promise<string> {
  return Deno.readTextFile(join(...path)).then((text) => text.trim(), () => "");
}

function parseCachePath(path: string): { name: string; commit: string } | undefined {
  const match = CACHE_PATH_PATTERN.exec(path.replaceAll("\\", "/"));
  return match ? { name: match[1].replaceAll("--", "/"), commit: match[2] } : undefined;
}

export function getHubModelName(path: string): string | undefined {
  return parseCachePath(path)?.name;
}

/** Resolves a model's root directory in a cache to its main snapshot, or to its only snapshot. */
export async function resolveSnapshot(path: string): Promise<string> {
  const realPath = await isDirectory(path) ? await Deno.realPath(path) : path;
  if (!basename(realPath).startsWith("models--")) return realPath;
  const snapshots = await readdir(join(realPath, "snapshots")).catch((): string[] => []);
  const commit = snapshots.length === 1
    ? snapshots[0]
    : await readOptionalText(realPath, "refs", "main");
  if (snapshots.includes(commit)) return join(realPath, "snapshots", commit);
  const message = "the model's cache has no main snapshot; specify a snapshot directory";
  throw createInputError("invalid_model", message);
}

async function readGitHead(directory: string): Promise<string | undefined> {
  const head = await readOptionalText(directory, ".git", "HEAD");
  if (!head.startsWith("ref: ")) return head;
  const ref = head.slice("ref: ".length);
  const packedRefs = (await readOptionalText(directory, ".git", "packed-refs")).split("\n");
  return await readOptionalText(directory, ".git", ref) ||
    packedRefs.find((line) => line.endsWith(` ${ref}`))?.split(" ")[0];
}

/** Returns the commit that a file was downloaded at and, if it was recorded, the file's ETag. */
async function readDownloadMetadata(path: string): Promise<{ commit?: string; etag?: string }> {
  const cached = parseCachePath(path);
  if (cached) return { commit: cached.commit, etag: basename(await Deno.realPath(path)) };
  const [directory, name] = [dirname(path), basename(path)];
  const metadata = await readOptionalText(
    directory,
    ".cache",
    "huggingface",
    "download",
    `${name}.metadata`,
  );
  const [commit, etag] = metadata.split(/\r?\n/);
  return metadata ? { commit, etag } : { commit: await readGitHead(directory) };
}

/** The hub's ETag is the SHA-256 of an LFS file, and the Git blob id of any other file. */
async function matchesEtag(path: string, etag: string, hasher: SourceHasher): Promise<boolean> {
  if (/^[0-9a-f]{64}$/.test(etag)) return etag === await hasher.hashFile(path);
  if (!SHA1_PATTERN.test(etag)) return true;
  const hash = createHash("sha1").update(`blob ${(await Deno.stat(path)).size}\0`);
  for await (const chunk of readSource({ path }, basename(path))) hash.update(chunk);
  return etag === hash.digest("hex");
}

/** Returns the commit that all files of a source share, or the `reason` why there is none. */
export async function findRevision(
  { content }: DigestSource,
  hasher: SourceHasher,
): Promise<{ commit?: string; reason?: string }> {
  const commits = new Set<string>();
  for (const path of "paths" in content ? content.paths : []) {
    const { commit = "", etag = "" } = await readDownloadMetadata(path);
    if (!SHA1_PATTERN.test(commit)) return { reason: `none is recorded for ${basename(path)}` };
    if (!await matchesEtag(path, etag, hasher)) {
      return { reason: `${basename(path)} has changed since it was downloaded` };
    }
    commits.add(commit);
  }
  return commits.size === 1
    ? { commit: [...commits][0] }
    : { reason: "the files are from several commits" };
}
