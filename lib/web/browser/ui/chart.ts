import type uPlot from "uplot";
import { formatNumber } from "../../../util/format.ts";
import * as ui from "./components.ts";
import { type Child, createElement as h, setChildren } from "./dom.ts";
import { watchLayout } from "./layout_observer.ts";
import {
  type ChartLine,
  type ChartMarker,
  type ChartSpec,
  createPlot,
  getMarkerColorName,
  getPoints,
} from "./plot.ts";

export type { ChartLine, ChartMarker, ChartSpec } from "./plot.ts";

export interface Chart {
  element: HTMLElement;
  update(lines: ChartLine[]): void;
}

function renderMarkerKey(marker: ChartMarker): HTMLElement {
  const key = h("span.legend-key.marker", marker.label);
  key.style.setProperty("--severity-color", `var(--${getMarkerColorName(marker)})`);
  return key;
}

/** Renders the legend. If the cursor position `x` is not null, it includes the nearest values. */
function renderLegend(spec: ChartSpec, x: number | null): Child {
  const hasPoint = (isMatch: (line: ChartLine, index: number) => boolean | undefined): boolean =>
    spec.lines.some((line) => getPoints(line).some(({ index }) => isMatch(line, index)));
  const markers = new Map(spec.markers?.map((marker) => [marker.label, marker]));
  const values = spec.lines.map((line) => {
    const item = ui.renderSwatch(line.label, line.colorIndex);
    if (x === null) return item;
    const [point] = getPoints(line).sort((a, b) => Math.abs(a.x - x) - Math.abs(b.x - x));
    if (!point) return item;
    const pointLabel = line.pointLabels?.[point.index] ?? `${formatNumber(point.x)} ${spec.x.unit}`;
    item.append(h("b", `${formatNumber(point.y)} ${spec.y.unit}`), ` at ${pointLabel}`);
    return item;
  });
  return x !== null ? values : [
    values,
    spec.threshold && h("span.legend-key.threshold", spec.threshold.label),
    hasPoint((line, index) => index === line.capacityIndex) &&
    h("span.legend-key.capacity", "Capacity"),
    hasPoint((line, index) => line.missedIndexes?.includes(index)) &&
    h("span.legend-key.missed", "Missed the SLO"),
    [...markers.values()].map(renderMarkerKey),
  ];
}

/** Creates a line chart that redraws on resize and theme change. Arrow keys move its cursor. */
export function createChart(initialSpec: ChartSpec): Chart {
  let spec = initialSpec;
  let plot: uPlot | undefined;
  let cursorIndex = -1;
  const legend = h("div.legend", { "aria-live": "polite" });
  const selectAtCursor = (): void => {
    const position = plot?.cursor.left ?? -1;
    if (position >= 0) spec.onSelect?.(plot!.posToVal(position, "x"));
  };
  const container = h("div.plot", {
    click: selectAtCursor,
    tabindex: 0,
    role: "img",
    "aria-label": `${spec.title}, in ${spec.y.unit}. Arrow keys read the values.`,
    blur: () => plot?.setCursor({ left: -10, top: -10 }),
    keydown: (event: KeyboardEvent) => {
      if (event.key === "Enter") return selectAtCursor();
      const indexDelta =
        { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
      if (!indexDelta || !plot) return;
      event.preventDefault();
      const xValues = [...new Set(spec.lines.flatMap(getPoints).map(({ x }) => x))];
      xValues.sort((a, b) => a - b);
      cursorIndex = Math.max(0, Math.min(xValues.length - 1, cursorIndex + indexDelta));
      plot.setCursor({ left: plot.valToPos(xValues[cursorIndex], "x"), top: 0 });
    },
  });

  const redrawChart = (): void => {
    plot?.destroy();
    plot = undefined;
    if (!container.isConnected) return;
    const isEmpty = spec.lines.every((line) => getPoints(line).length === 0);
    setChildren(container, isEmpty && h("p.empty", spec.emptyText ?? "No data."));
    setChildren(legend, !isEmpty && renderLegend(spec, null));
    if (!isEmpty) {
      plot = createPlot(spec, container, (x) => setChildren(legend, renderLegend(spec, x)));
    }
  };
  watchLayout(container, redrawChart);

  return {
    element: h("figure.card", h("figcaption", spec.title), container, legend),
    update(lines) {
      spec = { ...spec, lines };
      redrawChart();
    },
  };
}

/** Renders a grid of charts. In `two-column`, the first of an odd count spans the full row. */
export function renderCharts(
  specs: ChartSpec[],
  size: "two-column" | "small" = "two-column",
): HTMLElement {
  return h(`div.charts.${size}`, specs.map((spec) => createChart(spec).element));
}
