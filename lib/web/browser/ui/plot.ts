import uPlot from "uplot";
import { formatCount, type OptionalNumber } from "../../../util/format.ts";
import * as ui from "./components.ts";

export interface ChartLine {
  label: string;
  colorIndex: number;
  /** Connected in array order. A point with a missing coordinate produces a gap. */
  points: [x: OptionalNumber, y: OptionalNumber][];
  /** The legend label of each point, which replaces its x value. */
  pointLabels?: string[];
  /** The index of the point that is circled as the capacity. */
  capacityIndex?: number;
  /** The indexes of the points that are crossed out because they missed the SLO. */
  missedIndexes?: number[];
  /** Draws the points without connecting them. */
  isScatter?: boolean;
}

/** A vertical line at `x`. Markers with the same label share one legend entry. */
export interface ChartMarker {
  x: number;
  label: string;
  /** The default is "error". */
  severity?: ui.Severity;
  /** Draws the marker in the color of its line, instead of that of `severity`. */
  colorIndex?: number;
}

export interface ChartSpec {
  title: string;
  x: {
    label: string;
    unit: string;
    min?: number;
    max?: number;
    isInteger?: boolean;
    /** Formats the axis labels, for example as dates. */
    formatTick?: (value: number) => string;
  };
  /** With `allowsLogScale`, the scale is logarithmic if the values span a factor of over 20. */
  y: {
    label: string;
    unit: string;
    allowsLogScale?: boolean;
    isInteger?: boolean;
    /** Starts the axis below the lowest value instead of at 0, so that a small change is visible. */
    isFitted?: boolean;
  };
  lines: ChartLine[];
  /** A horizontal reference line. */
  threshold?: { y: number; label: string };
  markers?: ChartMarker[];
  showPoints?: boolean;
  /** Called with the x value of the cursor on a click, or on Enter. */
  onSelect?: (x: number) => void;
  /** Displayed if the chart has no points. */
  emptyText?: string;
}

interface Point {
  x: number;
  y: number;
  index: number;
}

const FONT = "11px Inter, system-ui, sans-serif";
const COMPACT_FORMAT = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 4,
});

function getThemeColor(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

function getSeriesColor(colorIndex: number): string {
  return getThemeColor(`series-${colorIndex % ui.SERIES_COLOR_COUNT}`);
}

/** The name of the marker's CSS custom property, without the leading dashes. */
export function getMarkerColorName({ colorIndex, severity = "error" }: ChartMarker): string {
  if (colorIndex !== undefined) return `series-${colorIndex % ui.SERIES_COLOR_COUNT}`;
  return severity === "info" ? "muted" : severity;
}

export function getPoints({ points }: ChartLine): Point[] {
  return points.flatMap(([x, y], index) =>
    typeof x === "number" && typeof y === "number" ? [{ x, y, index }] : []
  );
}

function toCanvasPosition(plot: uPlot, { x, y }: { x: number; y: number }): [number, number] {
  return [plot.valToPos(x, "x", true), plot.valToPos(y, "y", true)];
}

/** Connects points in array order: uPlot needs ascending x, but throughput can decrease. */
function createPaths(plot: uPlot, line: ChartLine, spec: ChartSpec): uPlot.Series.Paths {
  const [points, showPoints] = [getPoints(line), spec.showPoints || line.isScatter];
  const [stroke, fill] = [new Path2D(), new Path2D()];
  points.forEach((point, position) => {
    const [x, y] = toCanvasPosition(plot, point);
    const isConnected = !line.isScatter && points[position - 1]?.index === point.index - 1;
    if (isConnected) stroke.lineTo(x, y);
    else stroke.moveTo(x, y);
    if (!showPoints && (isConnected || points[position + 1]?.index === point.index + 1)) return;
    fill.moveTo(x, y);
    fill.arc(x, y, (showPoints ? 3.5 : 2) * uPlot.pxRatio, 0, 2 * Math.PI);
  });
  return { stroke, fill, flags: 0 };
}

function drawAnnotations(plot: uPlot, { lines, threshold, markers = [] }: ChartSpec): void {
  const { ctx, bbox } = plot;
  const pixelRatio = uPlot.pxRatio;
  const strokePath = (color: string, path: string): void => {
    ctx.strokeStyle = color;
    ctx.stroke(new Path2D(path));
  };
  ctx.save();
  ctx.setLineDash([]);
  ctx.lineWidth = 1.5 * pixelRatio;
  for (const line of lines) {
    for (const point of getPoints(line)) {
      const [x, y] = toCanvasPosition(plot, point);
      if (point.index === line.capacityIndex) {
        const r = 8 * pixelRatio;
        const circle = `M${x - r},${y} a${r},${r} 0 1 0 ${2 * r},0 a${r},${r} 0 1 0 ${-2 * r},0`;
        strokePath(getSeriesColor(line.colorIndex), circle);
      }
      if (line.missedIndexes?.includes(point.index)) {
        const d = 6 * pixelRatio;
        const cross = `M${x - d},${y - d} L${x + d},${y + d} M${x - d},${y + d} L${x + d},${y - d}`;
        strokePath(getThemeColor("error"), cross);
      }
    }
  }
  ctx.setLineDash([5 * pixelRatio, 4 * pixelRatio]);
  if (threshold) {
    const y = plot.valToPos(threshold.y, "y", true);
    strokePath(getThemeColor("error"), `M${bbox.left},${y} h${bbox.width}`);
  }
  for (const marker of markers) {
    const color = getThemeColor(getMarkerColorName(marker));
    strokePath(color, `M${plot.valToPos(marker.x, "x", true)},${bbox.top} v${bbox.height}`);
  }
  ctx.restore();
}

function createAxis(axis: ChartSpec["x"], size: number): uPlot.Axis {
  const { label, unit, isInteger } = axis;
  const formatTick = (tick: number | null): string => {
    if (tick === null || (isInteger && tick % 1)) return "";
    if (axis.formatTick) return axis.formatTick(tick);
    return tick >= 10_000 ? COMPACT_FORMAT.format(tick) : formatCount(tick);
  };
  return {
    label: label ? `${label} (${unit})` : unit,
    size,
    labelSize: 18,
    font: FONT,
    labelFont: FONT,
    stroke: () => getThemeColor("muted"),
    grid: { stroke: () => getThemeColor("grid"), width: 1 },
    ticks: { show: false },
    values: (_plot, ticks) => ticks.map(formatTick),
  };
}

function createLogAxis(y: ChartSpec["y"]): uPlot.Axis {
  const powers = Array.from({ length: 12 }, (_, index) => 10 ** (index - 3));
  const ticks = powers.flatMap((power) => [power, 3 * power]);
  return {
    ...createAxis({ ...y, unit: `${y.unit}, log scale` }, 44),
    splits: (_plot, _axis, min, max) => ticks.filter((tick) => tick >= min && tick <= max),
    filter: (_plot, splits) => splits,
  };
}

export function createPlot(
  spec: ChartSpec,
  container: HTMLElement,
  onCursor: (x: number | null) => void,
): uPlot {
  const allPoints = spec.lines.flatMap(getPoints);
  const showPoints = spec.showPoints || spec.lines.some(({ isScatter }) => isScatter);
  const maxX = allPoints.reduce((max, { x }) => Math.max(max, x), 0) || 1;
  const maxY = allPoints.reduce((max, { y }) => Math.max(max, y), spec.threshold?.y ?? 0) || 1;
  const minY = allPoints.reduce((min, { y }) => Math.min(min, y), spec.threshold?.y ?? maxY);
  const isLogScale = spec.y.allowsLogScale && minY > 0 && maxY > 20 * minY;
  const yMargin = Math.max((maxY - minY) * 0.15, maxY * 0.05);
  const linearRange: [number, number] = spec.y.isFitted
    ? [Math.max(0, minY - yMargin), maxY + yMargin]
    : [0, maxY * 1.15];
  const minX = spec.x.min ?? 0;
  const options: uPlot.Options = {
    width: container.clientWidth,
    height: container.clientHeight,
    padding: [10, 14, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
    scales: {
      x: {
        time: false,
        range: [minX, spec.x.max ?? maxX + (showPoints ? (maxX - minX) / 16 : 0)],
      },
      y: isLogScale ? { distr: 3, range: [minY / 1.5, maxY * 1.5] } : { range: linearRange },
    },
    axes: [
      { ...createAxis(spec.x, 24), space: 60 },
      isLogScale ? createLogAxis(spec.y) : { ...createAxis(spec.y, 44), space: 28 },
    ],
    series: [
      {},
      ...spec.lines.map(({ colorIndex }, index): uPlot.Series => ({
        stroke: () => getSeriesColor(colorIndex),
        fill: () => getSeriesColor(colorIndex),
        width: 1.75,
        dash: colorIndex < ui.SERIES_COLOR_COUNT ? undefined : [6, 4],
        points: { show: false },
        paths: (plot) => createPaths(plot, spec.lines[index], spec),
      })),
    ],
    hooks: {
      draw: [(plot) => drawAnnotations(plot, spec)],
      setCursor: [(plot) => {
        const position = plot.cursor.left ?? -1;
        onCursor(position < 0 ? null : plot.posToVal(position, "x"));
      }],
    },
  };
  // `createPaths` draws the points; uPlot only requires non-empty data to render a series.
  return new uPlot(options, [[minX, maxX], ...spec.lines.map(() => [minY, maxY])], container);
}
