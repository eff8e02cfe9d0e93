import type { Gauge, Registry } from "prom-client";
import type { MeasuringProgress } from "../lib/schema/progress.ts";

/** A sample's labels and value. A null value is omitted from the output. */
type GaugeSample = [labels: Record<string, string>, value: number | null];

interface GaugeDefinition {
  help: string;
  extraLabel?: string;
  getSamples(progress: MeasuringProgress): GaugeSample[];
}

function defineScalar(
  help: string,
  getValue: (progress: MeasuringProgress) => number | null,
): GaugeDefinition {
  return { help, getSamples: (progress) => [[{}, getValue(progress)]] };
}

function defineLatency(label: string, key: "ttft_ms" | "tpot_ms" | "e2e_ms"): GaugeDefinition {
  return {
    help: `${label} over the step's latest 1,000 requests.`,
    extraLabel: "percentile",
    getSamples: (progress) =>
      Object.entries(progress[key]).map(([percentile, ms]) => [{ percentile }, ms && ms / 1000]),
  };
}

const GAUGES: Record<string, GaugeDefinition> = {
  step: defineScalar("The current step, from 1.", (progress) => progress.step_number),
  steps: defineScalar("The planned steps.", (progress) => progress.step_count),
  remaining_seconds: defineScalar(
    "The estimated time until the step ends.",
    (progress) => progress.remaining_seconds,
  ),
  requests: {
    help: "The step's ended requests.",
    extraLabel: "outcome",
    getSamples: (progress) =>
      (["ok", "failed", "disconnected"] as const).map((
        outcome,
      ) => [{ outcome }, progress[outcome]]),
  },
  in_flight: defineScalar("Requests in flight.", (progress) => progress.in_flight),
  requests_per_second: defineScalar(
    "Successful requests per second since the step started.",
    (progress) => progress.requests_per_second,
  ),
  output_tokens_per_second: defineScalar(
    "Output tokens per second since the step started.",
    (progress) => progress.output_tokens_per_second,
  ),
  ttft_seconds: defineLatency("Time to first token", "ttft_ms"),
  tpot_seconds: defineLatency("Time per output token", "tpot_ms"),
  e2e_seconds: defineLatency("End-to-end latency", "e2e_ms"),
};

/** Registers the live metrics of the current step, and returns the function that sets them. */
export function createRunGauges(
  GaugeClass: typeof Gauge,
  registry: Registry,
): (current?: { runId: string; progress: MeasuringProgress }) => void {
  const gauges = Object.entries(GAUGES).map(([name, { help, extraLabel, getSamples }]) => {
    const labelNames = ["run", "engine", ...extraLabel ? [extraLabel] : []];
    const options = { name: `runbind_bench_${name}`, help, labelNames, registers: [registry] };
    return { gauge: new GaugeClass(options), getSamples };
  });
  return (current) => {
    for (const { gauge, getSamples } of gauges) {
      gauge.reset();
      if (!current) continue;
      const { runId: run, progress } = current;
      for (const [labels, value] of getSamples(progress)) {
        if (value !== null) gauge.set({ run, engine: progress.engine, ...labels }, value);
      }
    }
  };
}
