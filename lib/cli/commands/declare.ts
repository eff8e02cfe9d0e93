import { dirname } from "node:path";
import type { Command } from "commander";
import { createInputError } from "../../util/error.ts";
import type { JsonObject } from "../../util/json.ts";
import { createFile } from "../../util/output_files.ts";
import { type CliContext, resolveUserPath } from "../context.ts";
import {
  buildDeclaration,
  type Declaration,
  type DeclareFlags,
  validateManifest,
} from "../declare/declaration.ts";
import { SourceHasher } from "../declare/digest_source.ts";
import { findRevision } from "../declare/revision.ts";
import { createOutputError, isDirectory } from "../files.ts";
import { addFlags, collectRepeatedFlag, parseNumberFlag, throwFlagError } from "../flags.ts";
import { getOrCreateObject } from "../manifest_from_flags.ts";
import { formatTable, printJson, printToStderr, sanitizeText } from "../terminal.ts";

export const HELP_FOOTER = `
With --prompt it writes a declared comparison (szl.engine-comparison/v1) of two or more of vllm,
sglang, llamacpp, mlx, tgi and transformers. Without, it writes a native manifest of any engines,
to run with the usual bench flags. A description is literal text, or @FILE for a file's bytes. Only
digests are written, and no server is contacted.

Examples:
  runbind declare models/llama --model meta-llama/Llama-3.1-8B --prompt "Say hello." \\
    --url vllm=http://gpu:8000 --build vllm=0.11.0 --config vllm=@vllm.yaml \\
    --url sglang=http://gpu:30000 --build sglang=0.5.3 --config sglang="--tp 1" \\
    --hardware @nvidia-smi.txt --out comparison.json
  runbind declare model.gguf --model llama --url http://localhost:8080 --out manifest.json`;

const DESCRIPTION_FLAGS = {
  "--build <[name=]description>": "a version, an image digest or a binary",
  "--config <[name=]description>": "its command line or settings file",
  "--hardware <[name=]description>": "the machine that it runs on",
};

/** Git's null object id, used because a declared comparison requires a revision. */
const NO_REVISION = "0".repeat(40);
const PENDING_DIGEST = "0".repeat(64);
const DIGEST_BY_REVISION = {
  model_revision: "weights_sha256",
  tokenizer_revision: "tokenizer_sha256",
};
const DIGEST_PREFIX_LENGTH = 12;

/** A manifest field, its value, and a description of its source. */
type ManifestEntry = [keys: string[], value: string | undefined, source: string];

function setField(manifest: JsonObject, keys: string[], value: unknown): void {
  getOrCreateObject(manifest, keys.slice(0, -1))[keys.at(-1)!] = value;
}

async function resolveRevision(
  field: keyof typeof DIGEST_BY_REVISION,
  { sources }: Declaration,
  { revision, tokenizer, prompt }: DeclareFlags,
  hasher: SourceHasher,
): Promise<ManifestEntry> {
  const [, source] = sources.find(([keys]) => keys[1] === DIGEST_BY_REVISION[field])!;
  const { commit, reason } = await findRevision(source, hasher);
  const keys = ["subject", field];
  const flagValue = field === "tokenizer_revision" && tokenizer ? undefined : revision;
  if (commit && flagValue && commit !== flagValue) {
    throwFlagError(`--revision differs from ${commit}, the revision of the files`);
  }
  if (commit) return [keys, commit, "recorded with the files"];
  if (flagValue) return [keys, flagValue, "from --revision"];
  return [keys, prompt === undefined ? undefined : NO_REVISION, `no revision: ${reason}`];
}

/** Hashing weights takes minutes, so the manifest is first validated with placeholder digests. */
async function fillDigests(
  declaration: Declaration,
  flags: DeclareFlags,
): Promise<ManifestEntry[]> {
  const { manifest, sources } = declaration;
  const hasher = new SourceHasher();
  setField(manifest, ["subject", "model_revision"], flags.revision ?? NO_REVISION);
  setField(manifest, ["subject", "tokenizer_revision"], NO_REVISION);
  for (const [keys, source] of sources) {
    const digest = keys[0] === "subject" ? PENDING_DIGEST : await hasher.hashSource(source);
    setField(manifest, keys, digest);
  }
  validateManifest(manifest);
  const digests: ManifestEntry[] = [];
  for (const [keys, source] of sources) {
    digests.push([keys, await hasher.hashSource(source), source.description]);
  }
  const entries = [
    await resolveRevision("model_revision", declaration, flags, hasher),
    await resolveRevision("tokenizer_revision", declaration, flags, hasher),
    ...digests,
  ];
  for (const [keys, value] of entries) setField(manifest, keys, value);
  return entries;
}

function escapeShellArgument(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

function formatSummary(
  { manifest, endpoints }: Declaration,
  entries: ManifestEntry[],
  flags: DeclareFlags,
): string {
  const { model_id, precision = "unknown", quantization } = manifest.subject as JsonObject;
  const title = sanitizeText(`${model_id}, precision ${precision}, quantization ${quantization}`);
  const rows = entries.map(([keys, value, source]) =>
    [keys.join("."), value?.slice(0, DIGEST_PREFIX_LENGTH) ?? "–", source].map(sanitizeText)
  );
  const { prompt, out: outputPath = "MANIFEST" } = flags;
  const urls = Object.entries(endpoints).flatMap(([name, url]) => ["--url", `${name}=${url}`]);
  // A prompt that is long or has control characters cannot be copied from the terminal.
  const promptArgument = prompt === sanitizeText(prompt ?? "") && prompt.length <= 200
    ? prompt
    : "PROMPT";
  const benchArguments = prompt === undefined ? [] : ["--prompt", promptArgument, ...urls];
  const kind = prompt === undefined ? "A native manifest" : "A declared comparison";
  const command = sanitizeText([outputPath, ...benchArguments].map(escapeShellArgument).join(" "));
  return `${title}\n${formatTable(rows, 3)}\n\n${kind}. Run it with:\n  runbind bench ${command}\n`;
}

async function runDeclare(
  model: string,
  flags: DeclareFlags,
  context: CliContext,
): Promise<void> {
  const outputPath = flags.out === undefined ? undefined : resolveUserPath(context, flags.out);
  if (outputPath && await isDirectory(outputPath) !== undefined) {
    const message = "--out exists, and is never overwritten";
    throw createInputError("unwritable_file", message);
  }
  if (outputPath && !await isDirectory(dirname(outputPath))) {
    throw createInputError("unwritable_file", "--out is in a directory that does not exist");
  }
  const declaration = await buildDeclaration(model, flags, context);
  const entries = await fillDigests(declaration, flags);
  const { manifest } = declaration;
  if (outputPath) {
    try {
      createFile(outputPath, `${JSON.stringify(manifest, null, 2)}\n`);
    } catch (error) {
      throw createOutputError(error);
    }
  }
  if (!outputPath || flags.json) printJson(manifest);
  printToStderr(formatSummary(declaration, entries, flags));
}

export function defineCommand(command: Command, context: CliContext): void {
  command
    .argument("<model>", "a model directory, a Hugging Face cache entry, or a GGUF file")
    .optionsGroup("Model:")
    .option("--model <name>", "the name that the engines serve it under (default: the cache's)")
    .option("--revision <commit>", "only if the directory records no revision")
    .option("--tokenizer <directory>", "if it is not the model's own")
    .option("--template <file>", "the chat template, if it is not the tokenizer's own")
    .option("--adapter <directory|file>", "a LoRA or other adapter")
    .option("--quantization <name>", "default: read from the model's files")
    .option("--precision <name>", "default: read from the model's files")
    .optionsGroup("Engines (without a name, a description applies to all):")
    .option("--url <[name=]url>", "an engine's base URL; repeatable", collectRepeatedFlag);
  addFlags(command, DESCRIPTION_FLAGS, collectRepeatedFlag)
    .optionsGroup("Declared comparison:")
    .option("--prompt <text>", "the prompt of every request")
    .option("--suite <description>", "the prompt's suite (default: the prompt itself)")
    .option("--requests <n>", "for each engine (default: 20)", parseNumberFlag)
    .option("--output-tokens <n>", "max_tokens (default: 128)", parseNumberFlag)
    .option("--timeout <seconds>", "for a whole request (default: 120)", parseNumberFlag)
    .option("--temperature <t>", "default: 0", parseNumberFlag)
    .option("--top-p <p>", "default: 1", parseNumberFlag)
    .option("--seed <n>", "default: 0", parseNumberFlag)
    .optionsGroup("Output:")
    .option("--out <file>", "a new file for the manifest (default: stdout)")
    .option("--json", "print the manifest even with --out, and an error as JSON")
    .action((model: string, flags) => runDeclare(model, flags, context));
}
