// The query of this view holds the parameters of `GET /v1/trend`.
import type { RunPage } from "../../../schema/api.ts";
import { type Trend, TREND_METRICS } from "../../../schema/history.ts";
import { type Child, createElement as h, setChildren } from "../ui/dom.ts";
import { formatSentence } from "../ui/format.ts";
import * as ui from "../ui/components.ts";
import { fetchJson } from "./api_client.ts";
import { renderErrorNotice } from "./controls.ts";
import { createSignalSequence } from "./polling.ts";
import { formatUrl, type UrlState } from "./router.ts";
import { listLabels } from "./run_badges.ts";
import { createRunFilters, type SelectFilter } from "./run_filters.ts";
import { formatMetricName, renderTrendSeries } from "./trend_series.ts";

const SERIES_PER_BATCH = 8;

const TREND_FILTERS: SelectFilter[] = [{
  name: "metric",
  label: "Metric",
  options: {
    "": "Headline metric",
    ...Object.fromEntries(TREND_METRICS.map((metric) => [metric, formatMetricName(metric)])),
  },
}, {
  name: "limit",
  label: "Run count",
  options: { "": "Latest 200 runs", "20": "Latest 20 runs", "1000": "Latest 1,000 runs" },
}];

function renderTrend(trend: Trend, selectWorkload: (id: string) => void): Child {
  const notes = h("div.footnote", ui.renderList(trend.notes.map(formatSentence)));
  if (trend.series.length === 0) {
    const hint = "A trend needs MEASURED runs that match the filters and have this metric.";
    return [h("div.empty.large", h("h2", "No matching runs"), h("p", hint)), notes];
  }
  const hasManyWorkloads = new Set(trend.series.map(({ workload_id }) => workload_id)).size > 1;
  const remainingSeries = [...trend.series];
  const sections = h("div");
  const showNextBatch = (): void => {
    for (const series of remainingSeries.splice(0, SERIES_PER_BATCH)) {
      const filterButton = hasManyWorkloads &&
        h("button.link", { click: () => selectWorkload(series.workload_id) }, "Only this workload");
      sections.append(renderTrendSeries(trend, series, filterButton));
    }
    moreButton.hidden = remainingSeries.length === 0;
    setChildren(moreButton, `Show more (${remainingSeries.length} left)`);
  };
  const moreButton = h("button", { click: showNextBatch });
  showNextBatch();
  return [notes, sections, h("div.actions.footer", moreButton)];
}

export async function renderTrendView(
  _argument: string,
  signal: AbortSignal,
  url: UrlState,
): Promise<Child> {
  const createLoadSignal = createSignalSequence(signal);
  const [content, listLink] = [h("div"), h("a.button", "List these runs")];

  const loadTrend = async (): Promise<void> => {
    const [query, loadSignal] = [filters.getQuery(), createLoadSignal()];
    const listQuery = filters.getQuery();
    for (const { name } of TREND_FILTERS) listQuery.delete(name);
    url.replaceQuery(query);
    listLink.href = formatUrl("#/", listQuery);
    content.ariaBusy = "true";
    const result = await fetchJson<Trend>(formatUrl("v1/trend", query), { signal: loadSignal })
      .then((trend) => renderTrend(trend, (id) => filters.setFilter("workload", id)))
      .catch((error) => renderErrorNotice("Failed to load the trend", error));
    if (!loadSignal.aborted) setChildren(content, result).ariaBusy = null;
  };
  const filters = createRunFilters(url.query, TREND_FILTERS, loadTrend);
  const [{ runs }] = await Promise.all([fetchJson<RunPage>("v1/runs", { signal }), loadTrend()]);
  filters.suggestLabels(runs.flatMap(listLabels));
  const subtitle =
    "A metric over the MEASURED runs that match the filters. Select a point to open its run.";
  return [ui.renderHeading("Trend", subtitle, listLink), filters.element, content];
}
