import { globSync, realpathSync } from "node:fs";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { EXTERNAL_TOOLS, type ToolDefinition } from "./external_tools.ts";
import { startProcess } from "./process.ts";
import type { Tool } from "./tool.ts";

const OFFLINE_ENV = {
  HF_HUB_OFFLINE: "1",
  HF_HUB_DISABLE_TELEMETRY: "1",
  DO_NOT_TRACK: "1",
  VLLM_NO_USAGE_STATS: "1",
  NO_PROXY: "127.0.0.1",
  no_proxy: "127.0.0.1",
};

/** A Python program's `--version` can take as long as a benchmark, so its metadata is read. */
async function readVersion(
  { distribution, isModule }: ToolDefinition,
  program: string,
): Promise<string> {
  if (!distribution) {
    const { stdout } = await startProcess({ command: [program, "--version"] }, { seconds: 10 })
      .exited;
    return stdout.trim().split(" ").at(-1)!;
  }
  // A script's symlink resolves into its virtual environment, but the interpreter's resolves out.
  const cwd = dirname(dirname(isModule ? program : realpathSync(program)));
  const [metadataPath] = globSync(`lib/python*/*-packages/${distribution}-*.dist-info`, { cwd });
  return metadataPath ? basename(metadataPath, ".dist-info").split("-")[1] : "unknown";
}

export function findExecutable(name: string): string | undefined {
  const directories = (Deno.env.get("PATH") ?? "").split(delimiter);
  return directories.flatMap((directory) => globSync(resolve(directory, name)))[0];
}

export async function createExternalTool(
  name: string,
  program: string,
  tokenizer: string,
): Promise<Tool> {
  const definition = EXTERNAL_TOOLS[name];
  return {
    name,
    kind: definition.kind,
    traceWarmUpCount: definition.traceWarmUpCount,
    supportsAllInputs: definition.supportsAllInputs,
    version: await readVersion(definition, program),
    createLaunchOptions(trial) {
      const { command, env } = definition.createLaunchOptions(trial, tokenizer);
      return { command: [program, ...command], env: { ...OFFLINE_ENV, ...env } };
    },
    async readMetrics({ directory }, process) {
      await process.exited;
      const text = await Deno.readTextFile(join(directory, definition.resultFile));
      // Python's `json` module writes Infinity and NaN, which are not valid JSON.
      return definition.readMetrics(JSON.parse(text.replace(/\b(Infinity|NaN)\b/g, "null")));
    },
  };
}
