import {
  countResults,
  evaluateOutputCheck,
  hashSentProbes,
  isTestable,
} from "../analysis/output_check.ts";
import { listCheckReasons } from "../analysis/output_check_reasons.ts";
import type { Shard } from "../executor/shard.ts";
import { getSignificance } from "../plan/probe_counts.ts";
import {
  hashProbeDigests,
  type PlannedProbe,
  planProbes,
  sumMaxProbeTokens,
} from "../plan/probe_plan.ts";
import type { PlannedStep, RunPlan } from "../plan/run_plan.ts";
import { TEMPLATE_MARGIN_TOKENS } from "../plan/token_estimate.ts";
import type { OutputCheck, ProbeRecord } from "../schema/output_check.ts";

/** The output limit for a model that reasons, if the context and the settings allow it. */
const REASONING_MAX_TOKENS = 4096;
/** The idle engine receives no more probes of a kind after this many without a pass. */
const MAX_CONSECUTIVE_FAILURES = 16;
/** The same, if none of them had a reply. Each may have taken the whole timeout. */
const MAX_CONSECUTIVE_ERRORS = 3;

/** The part of a run's state that the check uses. */
export interface CheckedRun {
  usedTokens: number;
  getRemainingTokens(): number;
  interruptForBudget(): void;
  isInterrupted(): boolean;
  writeRecords(lines: string): void;
}

function isHopeless(records: ProbeRecord[], kind: PlannedProbe["kind"]): boolean {
  const { passed, checked, cut, error } = countResults(records, kind);
  const count = checked + cut + error;
  // These failures would be reported as a truncated context, which a single pass refutes.
  if (kind === "code" && checked > 0 && isTestable(countResults(records, "control"))) return false;
  return passed === 0 &&
    count >= (count === error ? MAX_CONSECUTIVE_ERRORS : MAX_CONSECUTIVE_FAILURES);
}

/** One engine's output check: it sends the probes, and keeps their records. */
export class OutputChecker {
  /** By step; null is the idle engine. */
  readonly #phases = new Map<number | null, { probes: PlannedProbe[]; records: ProbeRecord[] }>();
  #hasReasoning = false;

  constructor(
    readonly run: CheckedRun,
    readonly plan: RunPlan,
    readonly engine: string,
    readonly contextLength: number | null,
  ) {}

  /** Sends the idle probes one at a time. */
  async probeIdleEngine(shard: Shard, onProgress: (sent: number, planned: number) => void) {
    const { probes, records } = this.#getPhase(null);
    for (const probe of probes) {
      if (isHopeless(records, probe.kind)) continue;
      if (this.run.isInterrupted() || !this.reserveTokens([probe])) return;
      onProgress(probe.index, probes.length);
      await this.sendProbe(shard, probe, { repeat: 0, in_flight: 0 });
    }
  }

  /** This repeat's part of the step's probes, without the kinds that the idle engine failed. */
  listStepProbes({ step, repeat }: PlannedStep): PlannedProbe[] {
    const { records } = this.#getPhase(null);
    const probes = this.#getPhase(step).probes
      .filter(({ kind }) => isTestable(countResults(records, kind)));
    const getOffset = (index: number): number =>
      Math.floor(probes.length * index / this.plan.manifest.repeats);
    return probes.slice(getOffset(repeat), getOffset(repeat + 1));
  }

  /** Returns false, and interrupts the run, if `probes` could exceed the token budget. */
  reserveTokens(probes: PlannedProbe[]): boolean {
    const tokenCount = sumMaxProbeTokens(probes);
    const isAffordable = tokenCount <= this.run.getRemainingTokens();
    if (isAffordable) this.run.usedTokens += tokenCount;
    else this.run.interruptForBudget();
    return isAffordable;
  }

  /** Sends a probe whose tokens are reserved, and replaces the reservation with its usage. */
  async sendProbe(
    shard: Shard,
    probe: PlannedProbe,
    fields: Pick<ProbeRecord, "repeat" | "in_flight">,
  ): Promise<void> {
    const { record, hasReasoning } = await shard.sendProbe(probe, this.#getMaxTokens(probe));
    // The limit is fixed before the compared probes, so it is the same idle and under load.
    if (probe.kind === "control") this.#hasReasoning ||= hasReasoning;
    const usedTokens = (record.input_tokens ?? NaN) + (record.output_tokens ?? NaN);
    if (usedTokens > 0) this.run.usedTokens += usedTokens - sumMaxProbeTokens([probe]);
    this.addRecord({ ...record, ...fields });
  }

  addRecord(record: ProbeRecord): void {
    this.#getPhase(record.step).records.push(record);
    this.run.writeRecords(`${JSON.stringify(record)}\n`);
  }

  evaluateStep(step: number): OutputCheck {
    const [idle, loaded] = [this.#getPhase(null), this.#getPhase(step)];
    const significance = getSignificance(this.plan.manifest);
    const figures = evaluateOutputCheck(idle.records, loaded.records, significance);
    const createBinding = ({ probes, records }: typeof idle) => ({
      planned_sha256: hashProbeDigests(probes.map(({ sha256 }) => sha256)),
      sent_sha256: hashSentProbes(records),
    });
    return {
      ...figures,
      reasons: listCheckReasons(figures, idle.records, loaded.records),
      binding: { idle: createBinding(idle), loaded: createBinding(loaded) },
    };
  }

  #getPhase(step: number | null) {
    return this.#phases.getOrInsertComputed(
      step,
      () => ({ probes: planProbes(this.plan, this.engine, step), records: [] }),
    );
  }

  #getMaxTokens(probe: PlannedProbe): number {
    const { check_output, max_total_tokens } = this.plan.manifest;
    if (!this.#hasReasoning || check_output!.max_tokens || max_total_tokens) return probe.maxTokens;
    const freeTokens = (this.contextLength ?? Infinity) - probe.inputTokens -
      TEMPLATE_MARGIN_TOKENS;
    return Math.max(probe.maxTokens, Math.min(REASONING_MAX_TOKENS, freeTokens));
  }
}
