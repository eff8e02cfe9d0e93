import { type Command, Option } from "commander";
import type { History } from "../../library/history.ts";
import { RunQuery } from "../../schema/api.ts";
import { PruneRequest, TREND_METRICS, TrendQuery } from "../../schema/history.ts";
import { hasEnded } from "../../schema/run.ts";
import { formatCountWithNoun } from "../../util/format.ts";
import type { CliContext } from "../context.ts";
import { parseNumberFlag, throwFlagError } from "../flags.ts";
import { addGateFlags, GATE_HELP, runGateCommand } from "../gate_output.ts";
import { openHistoryFromEnvironment } from "../history_environment.ts";
import {
  addFilterFlags,
  addMetadataFlags,
  addRemoveLabelFlag,
  parseMetadataFlags,
} from "../history_flags.ts";
import * as text from "../history_text.ts";
import { parseFlags } from "../parse_flags.ts";
import { formatReport } from "../report_text.ts";
import { runRerun } from "../rerun.ts";
import { addRunFlags, type RunFlags } from "../run_flags.ts";
import { getTerminalColumns, printJson } from "../terminal.ts";
import { formatTrend } from "../trend_text.ts";
import { addBenchFlags, getBenchFlags } from "./bench.ts";

export const HELP_FOOTER = `
An id may be shortened to a unique prefix (4 characters or more) of the id or of its last eight
digits. Every command that takes a report also takes an id.

Examples:
  runbind runs list --label suite=nightly --since 7d
  runbind runs edit 3fa2 --name "vLLM with FP8" --label gpu=h100
  runbind runs rerun 3fa2 --concurrency 32
  runbind runs trend --label suite=nightly --metric ttft_p50_ms
  runbind runs prune --before 90d --dry-run`;

const ID_HELP = "a run's id, or a unique prefix";

/** The document that `--json` prints, and the text that is printed otherwise. */
type Output = [document: unknown, text: string];
// deno-lint-ignore no-explicit-any
type Action = (history: History, flags: RunFlags, ...args: any[]) => Output | Promise<Output>;

const listRuns: Action = (history, flags) => {
  const page = history.listRuns(parseFlags(RunQuery, flags));
  return [
    page,
    text.formatRunTable(page, Deno.stdout.isTerminal() ? getTerminalColumns() : Infinity),
  ];
};

const showRun: Action = async (history, flags, id: string) => {
  const run = history.getRun(id);
  const signed = !flags.json && hasEnded(run) && run.verdict && await history.readReport(run.id);
  const details = text.formatRunDetails(run);
  return [run, signed ? `${details}\n\n${formatReport(signed.report)}` : details];
};

const editRun: Action = (history, flags, id: string) => {
  if (Object.keys(flags).every((key) => key === "json")) {
    throwFlagError("specify --name, --label, --remove-label, --accept or --no-accept");
  }
  const run = history.editRun(id, { ...parseMetadataFlags(flags), accepted: flags.accept });
  return [run, text.formatRunDetails(run)];
};

const deleteRuns: Action = async (history, _flags, ids: string[]) => {
  const deleted = await history.deleteRuns(ids);
  return [
    { deleted },
    `${deleted.join("\n")}\nDeleted ${formatCountWithNoun(deleted.length, "run")}.`,
  ];
};

const pruneRuns: Action = async (history, flags) => {
  const outcome = await history.pruneRuns(parseFlags(PruneRequest, flags)).catch((error) => {
    if (error.code !== "no_criterion") throw error;
    throwFlagError("specify the runs to delete with --keep, --before or another filter");
  });
  return [outcome, text.formatPruneOutcome(outcome)];
};

const showTrend: Action = (history, flags) => {
  const trend = history.getTrend(parseFlags(TrendQuery, flags));
  return [trend, formatTrend(trend, flags.markdown ? "markdown" : "terminal")];
};

export function defineCommand(parent: Command, context: CliContext): void {
  const addJsonFlag = (command: Command): Command =>
    command.option("--json", "print one JSON document on stdout");
  const addCommand = (name: string, description: string, action: Action): Command =>
    addJsonFlag(parent.command(name).description(description)).action(async function () {
      using history = await openHistoryFromEnvironment(context);
      const [document, output] = await action(history, this.opts(), ...this.processedArgs);
      if (this.opts().json) printJson(document);
      else console.log(output);
    });

  addFilterFlags(addCommand("list", "list runs, newest first", listRuns))
    .option("--limit <n>", "runs per page (default: 50, at most 200)", parseNumberFlag)
    .option("--cursor <next>", "continue from the previous page");
  addCommand("show", "print a run and its report", showRun).argument("<id>", ID_HELP);
  addRemoveLabelFlag(addMetadataFlags(addCommand("edit", "change a run's name or labels", editRun)))
    .argument("<id>", ID_HELP)
    .option("--accept", "make the run eligible as a baseline, even if it failed its gate")
    .option("--no-accept", "undo --accept");
  const rerun = parent.command("rerun").argument("<id>", ID_HELP)
    .description("repeat a run with a fresh salt, and any changed flags of bench");
  addRemoveLabelFlag(addBenchFlags(addRunFlags(rerun, { acceptsManifest: false })))
    .action((id) => runRerun(id, getBenchFlags(rerun), context));
  addCommand("delete", "delete ended runs from the store", deleteRuns).argument(
    "<ids...>",
    ID_HELP,
  );
  addFilterFlags(addCommand("prune", "delete the ended runs that match a filter", pruneRuns))
    .option("--keep <n>", "keep the newest n of the matching runs", parseNumberFlag)
    .option("--dry-run", "list the runs without deleting them");
  addFilterFlags(
    addCommand("trend", "show a metric over runs, and where it changed", showTrend),
    TrendQuery,
  )
    .addOption(
      new Option("--metric <name>", "default: the newest run's headline metric").choices(
        TREND_METRICS,
      ),
    )
    .addOption(new Option("--markdown", "print Markdown").conflicts("json"))
    .option("--limit <n>", "read the newest n MEASURED runs (default: 200)", parseNumberFlag);
  addGateFlags(addJsonFlag(parent.command("gate")))
    .description("compare a stored run with the latest baseline before it")
    .argument("<id>", ID_HELP)
    .addHelpText("after", GATE_HELP)
    .action((id, flags) =>
      runGateCommand(flags, context, async (request) => {
        using history = await openHistoryFromEnvironment(context);
        return await history.gateRun(id, request);
      })
    );
}
