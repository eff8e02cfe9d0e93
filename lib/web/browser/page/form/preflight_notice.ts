import { describeLoad } from "../../../../load/profiles.ts";
import type { PreflightSummary } from "../../../../schema/preflight.ts";
import { formatCount, formatCountWithNoun, formatDuration } from "../../../../util/format.ts";
import * as ui from "../../ui/components.ts";
import { type Child, createElement as h } from "../../ui/dom.ts";
import { formatSkippedRows } from "../../ui/format.ts";

function renderSearchEstimate({ search }: PreflightSummary): Child {
  if (!search) return null;
  const { first_step: { requests, planned_seconds }, estimates } = search;
  if (planned_seconds === null) {
    return `${formatCountWithNoun(requests!, "request")} per step, at the engine's own speed`;
  }
  return [
    `${formatDuration(planned_seconds)} for the first step`,
    estimates.map(({ capacity, seconds }) =>
      h("div", `up to ${formatDuration(seconds)} if the capacity is ${describeLoad(capacity)}`)
    ),
  ];
}

/** `hasExplicitSalt`: the manifest sets the salt, which is otherwise chosen anew for the run. */
export function renderPreflightNotice(summary: PreflightSummary, hasExplicitSalt: boolean): Child {
  const { steps, requests, tokens, manifest } = summary;
  const sizeText = requests === null
    ? "The request count depends on the duration or on the capacity search."
    : `The plan has ${formatCountWithNoun(requests, "request")} in ${
      formatCountWithNoun(steps.length, "step")
    }.`;
  const isManifestFinal = hasExplicitSalt || !(manifest.workload as { salt?: string }).salt;
  // A workload digest includes the load and excludes the salt. A search chooses its own loads.
  const digests = new Map(steps.map(({ load, binding }) => [binding.workload_sha256, load]));
  const digestLines = [...digests].map(([digest, load]) =>
    h("div", h("code", digest), digests.size > 1 && h("span.muted", ` ${describeLoad(load)}`))
  );
  return ui.renderNotice(
    "success",
    "Ready to run.",
    ` ${sizeText} The engines were not contacted.`,
    ui.renderProperties({
      "Tokens": tokens.total !== null && `about ${formatCount(tokens.total)}`,
      "Skipped rows": formatSkippedRows(summary.workload.left_out),
      "Search": renderSearchEstimate(summary),
      "Workload digest": !manifest.search && digestLines,
      "Manifest digest": isManifestFinal && h("code", summary.manifest_sha256),
    }),
    ui.renderList(summary.notes),
  );
}
