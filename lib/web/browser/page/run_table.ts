import { describeLoad } from "../../../load/profiles.ts";
import type { Load } from "../../../schema/manifest.ts";
import type { Run } from "../../../schema/run.ts";
import { type Child, createElement as h } from "../ui/dom.ts";
import { formatElapsedTime, formatTimestamp } from "../ui/format.ts";
import * as ui from "../ui/components.ts";
import { describeStepNumber } from "./progress_panel.ts";
import { getRunTitle, listLabels, renderGateBadge, renderRunBadges } from "./run_badges.ts";
import { formatRunUrl } from "./run_links.ts";

const MAX_ENGINES_SHOWN = 3;

function renderName(run: Run): Child {
  const labels = listLabels(run).map((label) => h("span.chip", label));
  return [
    getRunTitle(run),
    run.name !== null && h("small", run.model),
    labels.length > 0 && h("span.chips", labels),
  ];
}

function renderEngines({ engines, summary }: Run): Child {
  const hiddenCount = engines.length - MAX_ENGINES_SHOWN;
  const lines = engines.slice(0, MAX_ENGINES_SHOWN).map((engine) => {
    const endpoint = summary?.endpoints[engine];
    return h("div", endpoint ? [h("span.muted", `${engine} `), h("span.url", endpoint)] : engine);
  });
  return [lines, hiddenCount > 0 && h("small", `and ${hiddenCount} more`)];
}

function renderResult({ summary, progress, error }: Run): Child {
  if (progress?.phase === "measuring") return h("span.muted", describeStepNumber(progress));
  const headline = summary?.headline;
  if (!headline) return error && h("small.clamp", error.message);
  const load = describeLoad(headline.load as Load);
  const isLoadStated = load === summary.load || headline.text.includes(load);
  return [h("b", headline.text), !isLoadStated && h("small", `at ${load}`)];
}

function renderCreationTime({ created_at, started_at, finished_at }: Run): Child {
  const duration = started_at && finished_at && formatElapsedTime(started_at, finished_at);
  return [formatTimestamp(created_at), duration && h("small", `took ${duration}`)];
}

/** `getCaption` returns a line above a run's name, such as its number in a comparison. */
export function createRunTable(
  options: Pick<ui.TableOptions<Run>, "selection"> = {},
  getCaption?: (run: Run) => string,
): ui.Table<Run> {
  const table = ui.createTable<Run>("Runs", [
    ["Run", (run) => [getCaption && h("small", getCaption(run)), renderName(run)], "key"],
    ["Status", (run) => h("span.badges", renderRunBadges(run), renderGateBadge(run)), "status"],
    ["Result", renderResult, "text"],
    ["Engines", renderEngines, "text"],
    ["Workload", ({ summary }) => summary?.workload, "text"],
    ["Load", ({ summary }) => summary?.load, "text"],
    ["Created", renderCreationTime, "text"],
  ], { ...options, getKey: ({ id }) => id, getHref: ({ id }) => formatRunUrl(id) });
  table.element.classList.add("run-table");
  return table;
}
