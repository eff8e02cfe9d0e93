// The flags that name, label and select runs.
import type { Command } from "commander";
import { RunFilter } from "../schema/history.ts";
import { parseWithSchema } from "../schema/parse.ts";
import { RUN_STATES } from "../schema/run.ts";
import { MetadataPatch, splitLabel } from "../schema/run_metadata.ts";
import { attributeProblems, collectRepeatedFlag, throwFlagError } from "./flags.ts";
import type { RunFlags } from "./run_flags.ts";

const FILTER_HELP: Record<keyof RunFilter, [usage: string, help: string]> = {
  label: ["<key[=value]>", "with this label; repeatable"],
  state: ["<state>", `one of ${RUN_STATES.join(", ")}`],
  verdict: ["<verdict>", "one of MEASURED, INVALID, FAILED, BLOCKED"],
  model: ["<name>", "of this model"],
  engine: ["<name|url>", "with this engine"],
  workload: ["<id>", "with this workload id, as `runs show` prints it"],
  since: ["<date|age>", "created since, such as 2026-01-31 (UTC) or 7d"],
  before: ["<date|age>", "created before, such as 2026-01-31 (UTC) or 30d"],
  search: ["<words>", "with each word in its id, name, labels, model, engines, workload or load"],
};

/** Adds a flag for each field of `RunFilter` that `schema` has. */
export function addFilterFlags(command: Command, schema: { entries: object } = RunFilter): Command {
  command.optionsGroup("Filters:");
  for (const [name, [usage, help]] of Object.entries(FILTER_HELP)) {
    if (!(name in schema.entries)) continue;
    if (name === "label") command.option(`--${name} ${usage}`, help, collectRepeatedFlag);
    else command.option(`--${name} ${usage}`, help);
  }
  return command.optionsGroup("Options:");
}

export function addMetadataFlags(command: Command): Command {
  return command
    .option("--name <text>", "a name for the run; editable, and not part of its report")
    .option(
      "--label <key=value>",
      "a label for the run, likewise; repeatable",
      collectRepeatedFlag,
    );
}

export function addRemoveLabelFlag(command: Command): Command {
  return command.option(
    "--remove-label <key>",
    "remove this label; repeatable",
    collectRepeatedFlag,
  );
}

/** An empty `--name` removes the name. */
export function parseMetadataFlags(
  { name, label = [], removeLabel = [] }: RunFlags,
): MetadataPatch {
  const entries: [string, string | null | undefined][] = [
    ...removeLabel.map((key: string) => [key, null]),
    ...label.map(splitLabel),
  ];
  if (entries.some(([, value]) => value === undefined)) throwFlagError("--label must be KEY=VALUE");
  const labels = Object.fromEntries(entries);
  if (Object.keys(labels).length < entries.length) throwFlagError("--label repeats a key");
  try {
    const options = { label: "a flag", code: "invalid_flag" };
    return parseWithSchema(MetadataPatch, { name: name === "" ? null : name, labels }, options);
  } catch (error) {
    throw attributeProblems(error, (path) => `--${path.replace(/^labels\./, "label ")}`);
  }
}
