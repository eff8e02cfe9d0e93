// Metrics of the sessions that have more than one request.
import type { RoleMetrics, SessionMetrics } from "../schema/report.ts";
import { isFailedOutcome, type RequestRecord } from "../schema/request_record.ts";
import { Column } from "../util/column.ts";
import { computeDistribution, computeSum, roundOrNull } from "./statistics.ts";

type Interval = [startMs: number, endMs: number];

interface OpenSession {
  recordCount: number;
  hasFailure: boolean;
  startMs: number;
  /** From send to end, for each `ok` request. */
  intervals: Interval[];
}

/** Sums over `ok` requests. `input` and `reusable` are NaN if any request lacks the count. */
class RoleAccumulator {
  readonly sums = { ok: 0, failed: 0, input: 0, reusable: 0, cached: 0, withCached: 0 };
  readonly latencies = { ttft_ms: new Column(), tpot_ms: new Column(), e2e_ms: new Column() };

  add(record: RequestRecord): void {
    const { sums } = this;
    if (record.outcome !== "ok") {
      return void (sums.failed += Number(isFailedOutcome(record.outcome)));
    }
    sums.ok++;
    sums.input += record.input_tokens ?? NaN;
    sums.reusable += record.reusable_tokens ?? NaN;
    sums.cached += record.cached_tokens ?? 0;
    sums.withCached += Number(record.cached_tokens !== null);
    for (const name of ["ttft_ms", "tpot_ms", "e2e_ms"] as const) {
      if (typeof record[name] === "number") this.latencies[name].push(record[name]);
    }
  }
}

/** The time that at least one of `intervals` covers, and their last end. */
function measureUnion(intervals: Interval[]): { coveredMs: number; lastEndMs: number } {
  let coveredMs = 0, lastEndMs = -Infinity;
  for (const [startMs, endMs] of intervals.sort(([a], [b]) => a - b)) {
    coveredMs += Math.max(0, endMs - Math.max(startMs, lastEndMs));
    lastEndMs = Math.max(lastEndMs, endMs);
  }
  return { coveredMs, lastEndMs };
}

/** The sessions of one engine, load and repeat. Records may arrive in any order. */
export class SessionAccumulator {
  readonly sums = { started: 0, failed: 0, completionMs: 0, waitMs: 0 };
  readonly completionsMs = new Column();
  readonly roles = { parent: new RoleAccumulator(), child: new RoleAccumulator() };
  /** By the plan index of the session's first request. */
  readonly #open = new Map<number, OpenSession>();

  add(record: RequestRecord): void {
    const { session_requests, index, turn, outcome, due_ms, sent_ms, e2e_ms } = record;
    if (session_requests === undefined) return;
    this.roles[record.agent_role ?? "parent"].add(record);
    const session = this.#open.getOrInsertComputed(index - turn, () => {
      this.sums.started++;
      return { recordCount: 0, hasFailure: false, startMs: Infinity, intervals: [] };
    });
    session.startMs = Math.min(session.startMs, due_ms);
    if (outcome === "ok") session.intervals.push([sent_ms!, sent_ms! + e2e_ms!]);
    else if (isFailedOutcome(outcome) && !session.hasFailure) {
      session.hasFailure = true;
      this.sums.failed++;
    }
    if (++session.recordCount < session_requests) return;
    this.#open.delete(index - turn);
    if (session.intervals.length < session_requests) return;
    const { coveredMs, lastEndMs } = measureUnion(session.intervals);
    this.completionsMs.push(lastEndMs - session.startMs);
    this.sums.completionMs += lastEndMs - session.startMs;
    this.sums.waitMs += coveredMs;
  }
}

function summarizeColumns(columns: Column[]): RoleMetrics["ttft_ms"] {
  const blocks = columns.flatMap((column) => column.getFilledBlocks());
  return computeDistribution(Float64Array.from(blocks.values().flatMap((block) => block)).sort());
}

function sumField<Key extends string>(parts: { sums: Record<Key, number> }[], key: Key): number {
  return computeSum(parts.map(({ sums }) => sums[key]));
}

function computeCacheShares(roles: RoleAccumulator[]) {
  const input = sumField(roles, "input");
  // Some engines omit `cached_tokens` when it is 0, so one count suffices.
  const cached = sumField(roles, "withCached") > 0 ? sumField(roles, "cached") : NaN;
  return {
    cached_share: roundOrNull(cached / input),
    ideal_cached_share: roundOrNull(sumField(roles, "reusable") / input),
  };
}

function computeRoleMetrics(roles: RoleAccumulator[]): RoleMetrics {
  const summarizeLatency = (name: keyof RoleAccumulator["latencies"]) =>
    summarizeColumns(roles.map(({ latencies }) => latencies[name]));
  return {
    ok: sumField(roles, "ok"),
    failed: sumField(roles, "failed"),
    mean_input_tokens: roundOrNull(sumField(roles, "input") / sumField(roles, "ok")),
    ...computeCacheShares(roles),
    ttft_ms: summarizeLatency("ttft_ms"),
    tpot_ms: summarizeLatency("tpot_ms"),
    e2e_ms: summarizeLatency("e2e_ms"),
  };
}

/** Pools the repeats. Returns null if no session has more than one request. */
export function computeSessionMetrics(repeats: SessionAccumulator[]): SessionMetrics | null {
  const [started, failed] = [sumField(repeats, "started"), sumField(repeats, "failed")];
  if (started === 0) return null;
  const completion_ms = summarizeColumns(repeats.map(({ completionsMs }) => completionsMs));
  const parents = repeats.map(({ roles }) => roles.parent);
  const children = repeats.map(({ roles }) => roles.child);
  const child = computeRoleMetrics(children);
  return {
    started,
    completed: completion_ms.count,
    failed,
    partial: started - completion_ms.count - failed,
    completion_ms,
    engine_wait_share: roundOrNull(sumField(repeats, "waitMs") / sumField(repeats, "completionMs")),
    ...computeCacheShares([...parents, ...children]),
    parent: computeRoleMetrics(parents),
    child: child.ok + child.failed > 0 ? child : null,
  };
}
