import { describeLoad } from "../../../load/profiles.ts";
import type { LivePercentiles, MeasuringProgress, Progress } from "../../../schema/progress.ts";
import { createChart } from "../ui/chart.ts";
import { type Child, createElement as h, setChildren } from "../ui/dom.ts";
import { formatCount, formatDuration, formatNumber } from "../../../util/format.ts";
import * as ui from "../ui/components.ts";

export interface ProgressPanel {
  element: HTMLElement;
  /** Sets the status text. Without `fraction`, the progress bar is indeterminate. */
  setStatus(text: Child, fraction?: number): void;
  /** Marks the displayed values as outdated, until the next status or progress. */
  showReconnecting(): void;
  update(progress: Progress): void;
}

const MAX_POINTS = 600;

const METRICS = [
  ["output_tokens_per_second", "Cumulative output rate", "Output", "tokens/s"],
  ["mean_ttft_ms", "Cumulative mean time to first token", "Mean TTFT", "ms"],
  ["in_flight", "Requests in flight", "In flight", "requests"],
] as const;

/** Counts the steps of every engine and repeat. A search has no planned number of steps. */
export function describeStepNumber({ step_number, step_count }: MeasuringProgress): string {
  return `Step ${step_number} of ${step_count ?? "a search"}`;
}

function describeStep(progress: MeasuringProgress): string {
  const { engine, load, repeat } = progress;
  const repeatText = repeat > 0 ? `, repeat ${repeat + 1}` : "";
  return `${describeStepNumber(progress)}: measuring engine ${engine} at ${
    describeLoad(load)
  }${repeatText}`;
}

function renderLatencyTile(name: string, { p50, p99 }: LivePercentiles): Child {
  const note = p99 === null ? "p99 needs 100 requests" : `p99 ${formatNumber(p99)} ms`;
  return p50 !== null && ui.renderTile(`${name} p50`, formatNumber(p50), "ms", note);
}

function renderRemainingTile(progress: MeasuringProgress): Child {
  const { remaining_seconds, run_remaining_seconds, elapsed_seconds } = progress;
  const seconds = run_remaining_seconds ?? remaining_seconds;
  const label = run_remaining_seconds === null ? "Time left in step" : "Time left";
  const note = `${formatDuration(Math.floor(elapsed_seconds))} into this step`;
  return ui.renderTile(label, formatDuration(seconds && Math.ceil(seconds)), undefined, note);
}

function renderTiles(progress: MeasuringProgress): Child {
  const { ok, failed, disconnected, planned, in_flight, output_tokens_per_second } = progress;
  const plannedText = planned === null ? "" : `of ${formatCount(planned)}`;
  const requestRate = formatNumber(progress.requests_per_second);
  const failedNote = h(failed > 0 ? "b.danger" : "span", `${formatCount(failed)} failed`);
  return [
    renderRemainingTile(progress),
    ui.renderTile("Succeeded", formatCount(ok), plannedText, [
      failedNote,
      disconnected > 0 && `, ${formatCount(disconnected)} disconnected`,
      `, ${formatCount(in_flight)} in flight`,
    ]),
    output_tokens_per_second === null
      ? ui.renderTile("Throughput", requestRate, "requests/s")
      : ui.renderTile(
        "Output",
        formatNumber(output_tokens_per_second),
        "tokens/s",
        `${requestRate} requests/s`,
      ),
    renderLatencyTile("TTFT", progress.ttft_ms),
    renderLatencyTile("TPOT", progress.tpot_ms),
    renderLatencyTile("E2E", progress.e2e_ms),
  ];
}

/** Creates the progress panel of a run, with charts of the latest step of each engine. */
export function createProgressPanel(): ProgressPanel {
  const history = new Map<string, MeasuringProgress[]>();
  const [title, tiles] = [h("h3", { role: "status" }), h("div.tiles")];
  const progressBar = h("progress", { "aria-label": "Progress of this step" });
  const plots = METRICS.map(([, title, label, unit]) =>
    createChart({
      title,
      x: { label: "Time", unit: "s" },
      y: { label, unit, isInteger: unit === "requests" },
      lines: [],
      emptyText: "No data yet.",
    })
  );

  const setStatus = (text: Child, fraction?: number): void => {
    const content = h("span", text);
    element.classList.remove("outdated");
    // Screen readers announce every mutation of a `status` element.
    if (!content.isEqualNode(title.firstChild)) setChildren(title, content);
    if (fraction === undefined) progressBar.removeAttribute("value");
    else progressBar.value = fraction;
  };

  const showMeasurement = (progress: MeasuringProgress): void => {
    setStatus(describeStep(progress), progress.share);
    setChildren(tiles, renderTiles(progress));
    charts.hidden = footnote.hidden = false;
    const samples = (history.get(progress.engine) ?? [])
      .filter(({ step, repeat }) => step === progress.step && repeat === progress.repeat);
    // Downsample to MAX_POINTS time buckets, which bounds the rendering cost of a long run.
    const buckets = Map.groupBy(
      samples,
      (sample) => Math.floor(MAX_POINTS * sample.elapsed_seconds / progress.elapsed_seconds),
    );
    history.set(progress.engine, [...[...buckets.values()].map(([first]) => first), progress]);
    METRICS.forEach(([key], index) => {
      // A metric that is null after a successful request does not apply to the API.
      const allSamples = [...history.values()].flat();
      plots[index].element.hidden = allSamples.every((sample) => sample[key] === null) &&
        (plots[index].element.hidden || progress.ok > 0);
      plots[index].update([...history].map(([label, engineSamples], colorIndex) => ({
        label,
        colorIndex,
        points: engineSamples.map((sample) => [sample.elapsed_seconds, sample[key]]),
      })));
    });
  };

  const charts = h("div.charts.small", { hidden: true }, plots.map(({ element }) => element));
  const footnote = h(
    "p.footnote",
    { hidden: true },
    "Live values are approximate, and percentiles cover the step's latest 1,000 requests. The " +
      "report is computed from the raw results.",
  );
  const element = h("div", h("div.card", title, progressBar, tiles), charts, footnote);
  return {
    element,
    setStatus,
    showReconnecting() {
      setStatus("Connection to the service lost; reconnecting");
      element.classList.add("outdated");
    },
    update(progress) {
      if (progress.phase === "measuring") showMeasurement(progress);
      else if (progress.phase === "preflight") {
        setStatus("Hashing the planned requests", progress.hashed / (progress.planned || 1));
      } else if (progress.probes) {
        const { sent, planned } = progress.probes;
        setStatus(
          `Probing the idle engine ${progress.engine}: ${sent} of ${planned}`,
          sent / planned,
        );
      } else setStatus(`Warming up engine ${progress.engine}`);
    },
  };
}
