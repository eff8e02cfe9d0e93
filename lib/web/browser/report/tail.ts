import {
  describeTail,
  isNamedCause,
  selectTailColumns,
  TAIL_CAUSE_LABELS,
  TAIL_LEGEND,
  TAIL_METRIC_LABELS,
  type TailDescription,
} from "../../../analysis/describe_tail.ts";
import type { SlowRequest, Tail, TailValues } from "../../../schema/tail.ts";
import { formatCountWithNoun, formatNumber } from "../../../util/format.ts";
import { type ChartSpec, renderCharts } from "../ui/chart.ts";
import * as ui from "../ui/components.ts";
import { type Child, createElement as h } from "../ui/dom.ts";
import { createLines, type Series } from "./series.ts";

/** The last row of a table holds the step's medians. */
type Row = TailValues & Partial<SlowRequest>;

function renderSlowestTable(label: string, slowest: SlowRequest[], typical: TailValues): Child {
  const rows: Row[] = [...slowest, typical];
  const hasRepeats = slowest.some(({ repeat }) => repeat > 0);
  const renderRequest = ({ index, repeat = 0, sent_ms = 0, server_request_id }: Row): Child =>
    index === undefined ? "Median request" : [
      `#${index}${hasRepeats ? ` of repeat ${repeat + 1}` : ""} at ${
        formatNumber(sent_ms / 1000)
      } s`,
      server_request_id && h("code.request-id", server_request_id),
    ];
  return ui.renderTable(label, rows, [
    ["Request and server id", renderRequest, "key"],
    ...selectTailColumns(rows).map((
      [key, title],
    ): ui.Column<Row> => [title, (row) => formatNumber(row[key])]),
  ]);
}

function renderFinding(label: string, tail: Tail, finding: TailDescription, index: number): Child {
  const { metric, cause, text } = finding;
  const title = `Slowest requests by ${
    metric === "itl" ? "longest gap" : TAIL_METRIC_LABELS[metric]
  }`;
  const details = ui.renderDetails(
    title,
    renderSlowestTable(`${title}: ${label}`, tail[metric]!.slowest, tail.typical),
  );
  details.open = index === 0;
  const badge = ui.renderBadge(TAIL_CAUSE_LABELS[cause], isNamedCause(cause) ? "warning" : "info");
  return [h("p", h("strong", TAIL_METRIC_LABELS[metric]), " ", badge, " ", text), details];
}

function createLengthChart(series: Series[], statistic: "p50" | "p99"): ChartSpec {
  const tails = series.map(({ result }) => result.tail!);
  const latency = tails.every(({ ttft }) => ttft)
    ? "TTFT"
    : tails.some(({ ttft }) => ttft)
    ? "TTFT or E2E"
    : "E2E";
  const hasCachedCounts = tails.some(({ typical }) => typical.cached_tokens !== null);
  const lines = createLines(
    series,
    ({ tail }) => tail!.by_uncached_tokens.map((bin) => [bin.tokens, bin[statistic]]),
  );
  return {
    title: `${statistic} ${latency} by ${hasCachedCounts ? "uncached " : ""}prompt length`,
    x: { label: hasCachedCounts ? "Uncached prompt" : "Prompt", unit: "tokens" },
    y: { label: `${statistic} ${latency}`, unit: "ms" },
    showPoints: true,
    lines: lines.map((line, index) => ({
      ...line,
      pointLabels: tails[index].by_uncached_tokens.map(({ tokens, count }) =>
        `${formatNumber(tokens)} tokens (${formatCountWithNoun(count, "request")})`
      ),
    })),
  };
}

export function renderTailSection(allSeries: Series[]): Child {
  const series = allSeries.filter(({ result }) => result.tail);
  const hasLengths = series.some(({ result }) => result.tail!.by_uncached_tokens.length > 1);
  return series.length > 0 && ui.renderSection(
    "Tail latency",
    ["What distinguishes the slowest successful requests. ", TAIL_LEGEND],
    series.map(({ label, colorIndex, result }) =>
      h(
        "div.card.tail",
        h("h3", ui.renderSwatch(label, colorIndex)),
        describeTail(result.tail!).map((finding, index) =>
          renderFinding(label, result.tail!, finding, index)
        ),
      )
    ),
    hasLengths &&
      renderCharts([createLengthChart(series, "p50"), createLengthChart(series, "p99")]),
  );
}
