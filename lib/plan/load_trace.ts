import type { Protocol } from "../protocols/protocol.ts";
import { listEngineApis } from "../schema/engine_settings.ts";
import { PROTOCOLS } from "../protocols/registry.ts";
import { Column } from "../util/column.ts";
import { createInputError } from "../util/error.ts";
import type { PrefixSelector } from "../util/prefix_selector.ts";
import type { Source } from "../util/source.ts";
import { getDefaultLoad, type Manifest, type Workload } from "../schema/manifest.ts";
import type { WorkloadInfo } from "../schema/report.ts";
import type { TraceRow } from "../schema/trace_row.ts";
import {
  createSelectionError,
  MAX_SELECTED_BYTES,
  MAX_SELECTED_ROWS,
  SELECTED_ROW_LIMIT,
} from "../traces/memory_limit.ts";
import { getTraceSize } from "../traces/directory.ts";
import { isTimedTrace, readTrace, type TraceInfo } from "../traces/read.ts";
import { countRecords } from "../traces/records.ts";
import { selectSample } from "../traces/sampler.ts";
import { type Session, SessionGrouper } from "../traces/sessions.ts";
import type { RunPlan } from "./run_plan.ts";
import { RowCompatibility } from "./row_compatibility.ts";
import { computeRowLengths } from "./row_lengths.ts";
import { RowTable } from "./row_table.ts";
import {
  comparePlanOrder,
  createRequestSelector,
  hasRequestBound,
  type SelectedRequest,
} from "./select_requests.ts";
import type { Tokenizer } from "./tokenizer.ts";
import type { TraceData } from "./trace_source.ts";
import { getClosedLoopField } from "../schema/agent_options.ts";

/** A limited plan stores every row up to this size; above it, a second pass reads the selection. */
const MAX_SINGLE_PASS_BYTES = 32 << 20;

/** The size of a duration-limited closed loop on a trace of more than `MAX_SELECTED_ROWS` rows. */
const CLOSED_LOOP_REQUEST_LIMIT = 250_000;

const FOREIGN_FIELDS = ["input", "documents", "texts", "audio_base64"];

const LIMIT_ADVICE = [
  { action: "set", field: "workload.requests" },
  { action: "set", field: "workload.duration_seconds", purpose: "with an open-loop load" },
  { action: "set", field: "workload.sample" },
] as const;

export interface LoadedWorkload {
  data: RunPlan["data"];
  workloadInfo: WorkloadInfo;
  isTimed: boolean;
  /** Whether any row is a `payload`, to which workload settings do not apply. */
  hasPayloads?: boolean;
}

export function validateApi(row: TraceRow, api: Workload["api"]): void {
  const { prompt } = row;
  // Chat and completions pass an unknown payload through, unless its fields identify another API.
  const isForeign = prompt.kind === "payload" && !prompt.body.messages && !prompt.body.prompt &&
    FOREIGN_FIELDS.some((field) => field in prompt.body);
  const acceptsRow = (protocol: Protocol): boolean =>
    protocol.acceptsPrompt(prompt) && !(isForeign && /^(chat|completions)$/.test(protocol.name));
  if (row.api ? row.api === api : acceptsRow(PROTOCOLS[api])) return;
  const name = row.api ?? Object.values(PROTOCOLS).find(acceptsRow)!.name;
  throw createInputError("wrong_api", `the trace, line ${row.line + 1}: a ${name} request`)
    .withAdvice({ action: "set", field: "workload.api", value: name });
}

/** Returns the request limit of a plan that has none, or throws if the trace is too large to load. */
async function getUnboundedRequestLimit(
  source: Source,
  { workload, load }: Manifest,
): Promise<number> {
  if (await getTraceSize(source) <= SELECTED_ROW_LIMIT) return Infinity;
  // The margin allows for records that hold no request, such as bad rows.
  const recordCount = await countRecords(source, SELECTED_ROW_LIMIT, 1.02 * MAX_SELECTED_ROWS) /
    1.01;
  const hasDuration = workload.duration_seconds || load?.every(({ stages }) => stages);
  if (recordCount > MAX_SELECTED_ROWS && hasDuration) {
    return CLOSED_LOOP_REQUEST_LIMIT;
  }
  if (recordCount > SELECTED_ROW_LIMIT) throw createSelectionError(LIMIT_ADVICE);
  return Infinity;
}

export function validateDigest({ sha256 }: TraceInfo, workload: Workload): void {
  if (sha256 === workload.trace_sha256) return;
  const message = `the trace differs from workload.trace_sha256: its SHA-256 is ${sha256}`;
  throw createInputError("trace_mismatch", message);
}

/** Adds a session's turns to `selector`, and returns how many exceed `max_input_tokens`. */
function selectTurns(
  { firstRow, turns }: Session,
  isTimed: boolean,
  selector: PrefixSelector<SelectedRequest>,
  { api, max_input_tokens = Infinity }: Workload,
  tokenizer?: Tokenizer,
): number {
  let turnIndex = 0, historyTokens = 0, tooLongCount = 0, earliestMs = -Infinity;
  let sessionStartMs: number | undefined;
  for (const turn of turns) {
    const { rowIndex, line, node } = turn;
    let { input_tokens } = turn;
    if (node) [turnIndex, historyTokens] = [node.historyTurnCount, node.historyTokens];
    if (turn.appendsToHistory) {
      input_tokens += historyTokens + (tokenizer?.countTemplateTokens(api, turnIndex) ?? 0);
    } else if (!turn.isRecorded) input_tokens += tokenizer?.countTemplateTokens(api, 0) ?? 0;
    turnIndex++;
    historyTokens += turn.input_tokens + (turn.output_tokens || 0);
    // All requests of a tree have its first request's key, so a limit selects whole trees.
    const { time_ms, rowIndex: untimedKey } = node ? firstRow : turn;
    earliestMs = Math.max(earliestMs, isTimed ? time_ms || 0 : untimedKey);
    // A tree ends at its first excluded request, since later ones may depend on it.
    if (input_tokens > max_input_tokens || node && tooLongCount > 0) {
      tooLongCount++;
      continue;
    }
    sessionStartMs ??= earliestMs;
    const sessionIndex = firstRow.rowIndex;
    selector.add({ rowIndex, line, input_tokens, earliestMs, sessionStartMs, sessionIndex });
    if (selector.exceeds(SELECTED_ROW_LIMIT)) throw createSelectionError(LIMIT_ADVICE);
  }
  return tooLongCount;
}

function createPlanColumns(
  selected: SelectedRequest[],
  isTimed: boolean,
): Omit<TraceData, "kind" | "table" | "block_size" | "has_text"> {
  const [rows, input_tokens] = [new Column(), new Column()];
  const [first_turns, starts_ms] = [new Column(), new Column()];
  selected.sort(comparePlanOrder).forEach((request, index) => {
    if (index === 0 || request.sessionIndex !== selected[index - 1].sessionIndex) {
      first_turns.push(index);
      starts_ms.push(request.sessionStartMs);
    }
    rows.push(request.rowIndex);
    input_tokens.push(request.input_tokens);
  });
  return { origin_ms: isTimed ? starts_ms.at(0) : NaN, rows, input_tokens, first_turns, starts_ms };
}

/** Reads a trace into plan order, using memory proportional to the selected requests. */
export async function loadTrace(
  source: Source,
  manifest: Manifest,
  tokenizer?: Tokenizer,
): Promise<LoadedWorkload> {
  const { workload } = manifest;
  const { format, block_size, time_unit, skip_bad_rows, max_input_tokens, requests } = workload;
  const options = { format, block_size, time_unit, skip_bad_rows, columns: workload.columns };
  const sample = workload.sample && await selectSample(source, options, workload.sample);
  if (sample) validateDigest(sample.info, workload);
  const isTimed = await isTimedTrace(source, options);
  const manifestWithLoad = {
    ...manifest,
    load: manifest.load ?? getDefaultLoad(isTimed && !getClosedLoopField(workload)),
  };
  const isBounded = hasRequestBound(manifestWithLoad);
  const maxUnboundedCount = isBounded || sample
    ? Infinity
    : await getUnboundedRequestLimit(source, manifest);
  const apis = listEngineApis(manifestWithLoad);
  const compatibility = new RowCompatibility(workload, apis);
  const isLimited = isBounded || maxUnboundedCount < Infinity;

  const addToTable = (
    table: RowTable,
    row: TraceRow,
    lengths = computeRowLengths(row, workload, tokenizer),
  ) => {
    table.add(row, lengths.input, lengths.output);
    if (table.byteLength > MAX_SELECTED_BYTES) throw createSelectionError(LIMIT_ADVICE);
  };
  let table: RowTable | undefined = new RowTable();
  const selector = createRequestSelector(manifestWithLoad, maxUnboundedCount);
  let hasPayloads = false, has_text = false, tooLongCount = 0;
  using sessions = new SessionGrouper((session) => {
    tooLongCount += selectTurns(
      session,
      isTimed,
      selector,
      { ...workload, api: apis[0] },
      tokenizer,
    );
  });
  const maxRows = sample || max_input_tokens ? undefined : requests;
  const firstPassOptions = { ...options, maxRows, lastLine: sample?.lastLine };
  const traceInfo = await readTrace(source, firstPassOptions, (row) => {
    if (sample && !sample.lines.has(row.line)) return;
    for (const api of apis) validateApi(row, api);
    compatibility.validateRow(row);
    has_text ||= row.prompt.kind !== "lengths" || row.extra !== undefined;
    hasPayloads ||= row.prompt.kind === "payload";
    const lengths = computeRowLengths(row, workload, tokenizer);
    sessions.add(row, lengths.input ?? NaN, lengths.output ?? NaN);
    if (!table) return;
    addToTable(table, row, lengths);
    const hasUnselectedRows = isLimited && table.size > (requests ?? 0);
    if (hasUnselectedRows && table.byteLength > MAX_SINGLE_PASS_BYTES) table = undefined;
  });
  validateDigest(traceInfo, workload);
  sessions.finish();
  const selected = selector.prune();
  if (selected.length === 0) {
    throw createInputError("empty_workload", "every trace row exceeds workload.max_input_tokens");
  }

  if (!table) {
    const selectedRows = table = new RowTable();
    const inFileOrder = selected.toSorted((a, b) => a.rowIndex - b.rowIndex);
    const lastLine = inFileOrder.at(-1)!.line;
    let rowIndex = 0;
    const secondPassInfo = await readTrace(source, { ...options, lastLine }, (row) => {
      if (sample && !sample.lines.has(row.line)) return;
      const request = inFileOrder[selectedRows.size];
      if (rowIndex++ !== request?.rowIndex) return;
      request.rowIndex = selectedRows.size;
      addToTable(selectedRows, row);
    });
    validateDigest(secondPassInfo, workload);
  }

  const info = sample?.info ?? traceInfo;
  const overLimitCount = selected.length === maxUnboundedCount
    ? sessions.rowCount - tooLongCount - selected.length
    : 0;
  const left_out = {
    ...info.left_out,
    ...(tooLongCount > 0 && { over_max_input_tokens: tooLongCount }),
    ...(overLimitCount > 0 && { over_plan_limit: overLimitCount }),
  };
  const columns = createPlanColumns(selected, isTimed);
  return {
    data: { kind: "trace", has_text, table, block_size: info.block_size, ...columns },
    workloadInfo: {
      source: info.format,
      left_out,
      sample: sample?.summary ?? null,
      unused_fields: [...info.isLog ? [] : info.unused_fields, ...compatibility.omittedFields],
      ...(info.columns && { columns: info.columns }),
      ...(info.suggested_time_field && { suggested_time_field: info.suggested_time_field }),
      ...(info.inferred_time_unit && { inferred_time_unit: info.inferred_time_unit }),
    },
    isTimed,
    hasPayloads,
  };
}
