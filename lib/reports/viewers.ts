import { hashCanonicalJson } from "../util/hash.ts";
import type { ReportHtmlParts } from "./embedded_report.ts";
import RELEASED_VIEWERS from "./released_viewers.json" with { type: "json" };

/** The parts of a report.html that no signature covers. */
export type Viewer = Omit<ReportHtmlParts, "json">;

export function hashViewer({ policy, script, style }: Viewer): Promise<string> {
  return hashCanonicalJson({ policy, script, style });
}

/** Whether `viewer` is in released_viewers.json. Any other viewer could display unsigned values. */
export async function isKnownViewer(viewer: Viewer): Promise<boolean> {
  return await hashViewer(viewer) in RELEASED_VIEWERS;
}
