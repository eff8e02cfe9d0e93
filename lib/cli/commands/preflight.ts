import type { Command } from "commander";
import { preflightBenchmark } from "../../library/benchmark.ts";
import { describeLoad } from "../../load/profiles.ts";
import type { PreflightSummary } from "../../schema/preflight.ts";
import { formatDuration, formatNumber } from "../../util/format.ts";
import { type CliContext, resolveUserPath } from "../context.ts";
import { readManifestText } from "../files.ts";
import { throwFlagError } from "../flags.ts";
import { createProgressLine } from "../progress_line.ts";
import { addRunFlags, getExplicitFlags, type RunFlags } from "../run_flags.ts";
import { resolveRunInput } from "../run_input.ts";
import { formatSearchEstimate } from "../search_text.ts";
import { applyStyle, formatHeadings, formatTable, printJson, sanitizeText } from "../terminal.ts";
import { formatPlannedTokens } from "../token_text.ts";

export const HELP_FOOTER = `
Takes the arguments of bench. It contacts no server, so the model must be specified.

Example:
  runbind preflight --url http://localhost:8000 --model org/model --trace trace.jsonl`;

function formatPreflightSummary(summary: PreflightSummary): string {
  const { steps, manifest_sha256, salt, workload, notes } = summary;
  const rows = steps.map(({ engine, load, requests, planned_seconds, binding }) => [
    sanitizeText(engine),
    describeLoad(load),
    formatNumber(requests),
    formatDuration(planned_seconds),
    binding.requests_sha256 ?? "computed when the step runs",
  ]);
  const headings = formatHeadings(["engine", "load", "requests", "duration", "requests_sha256"]);
  return [
    `${applyStyle("green", "Preflight passed.")} Nothing was sent.\n`,
    `${formatTable([headings, ...rows], 5)}\n`,
    ...Object.entries(workload.left_out).map(([cause, count]) =>
      `Skipped:   ${formatNumber(count)} (${cause})`
    ),
    ...notes.map((note) => `Note:      ${sanitizeText(note)}`),
    ...formatSearchEstimate(summary),
    ...(summary.probes ?? []).map(({ engine, step, requests, planned_sha256 }) =>
      `Probes:    ${requests} for ${sanitizeText(engine)}, ${
        step === null ? "idle" : `step ${step}`
      }  ${planned_sha256}`
    ),
    `Tokens:    ${formatPlannedTokens(summary)}`,
    `Manifest:  ${manifest_sha256}`,
    ...salt
      ? [`Salt:      ${sanitizeText(salt)}  (pass it as --salt to send these exact bytes)`]
      : [],
  ].join("\n");
}

async function runPreflight(
  path: string | undefined,
  flags: RunFlags,
  context: CliContext,
): Promise<void> {
  if (!path && !flags.url) throwFlagError("specify a manifest, or --url and --model");
  const text = path ? await readManifestText(resolveUserPath(context, path)) : undefined;
  const input = await resolveRunInput(
    text,
    flags,
    context,
    "preflight",
  );
  if (flags.printManifest) return printJson(input.document);
  const line = createProgressLine();
  const options = { ...input.options, onProgress: line.show };
  const summary = await preflightBenchmark(input.manifestText, options).finally(line.clear);
  if (flags.json) printJson(summary);
  else console.log(formatPreflightSummary(summary));
}

export function defineCommand(command: Command, context: CliContext): void {
  addRunFlags(command)
    .action((manifest, _flags, command) =>
      runPreflight(manifest, getExplicitFlags(command), context)
    );
}
