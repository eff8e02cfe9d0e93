import { type OutputCheck, PROBE_KINDS } from "../schema/output_check.ts";
import type { StepResult } from "../schema/report.ts";

type GetCell = (check: OutputCheck) => string | number | null;

const GETTERS: [name: string, getCell: GetCell][] = [
  ["state", ({ state }) => state],
  ["foreign_codes", ({ foreign_codes }) => foreign_codes],
  ...PROBE_KINDS.flatMap((kind): [string, GetCell][] => [
    [`${kind}_state`, ({ kinds }) => kinds[kind].state],
    [`${kind}_checked`, ({ kinds }) => kinds[kind].loaded.checked],
    [`${kind}_pass_rate`, ({ kinds }) => kinds[kind].loaded.pass_rate],
    [`${kind}_idle_pass_rate`, ({ kinds }) => kinds[kind].idle.pass_rate],
  ]),
];

/** The CSV columns of the output check, which are empty in a run without one. */
export const OUTPUT_CHECK_COLUMNS = Object.fromEntries(GETTERS.map(([name, getCell]) => [
  `output_check_${name}`,
  ({ output_check }: StepResult) => output_check && getCell(output_check),
]));
