import type { Run } from "../../../schema/run.ts";
import type { Child } from "../ui/dom.ts";
import { formatIdentifier } from "../ui/format.ts";
import * as ui from "../ui/components.ts";

export const GATE_SEVERITIES = {
  passed: "success",
  regressed: "error",
  inconclusive: "warning",
  no_baseline: "info",
  pending: "info",
} as const;

export function getRunTitle({ name, model }: Run): string {
  return name ?? model;
}

/** Formats each label as `KEY=VALUE`. */
export function listLabels({ labels }: Run): string[] {
  return Object.entries(labels).map(([key, value]) => `${key}=${value}`);
}

export function renderGateBadge({ gate, accepted }: Run): Child {
  if (!gate) return null;
  const text = `Gate: ${formatIdentifier(gate.status)}${accepted ? ", accepted" : ""}`;
  return ui.renderBadge(text, accepted ? "info" : GATE_SEVERITIES[gate.status]);
}

/** Renders the state (unless it is `completed`), the verdict and the simulation marker. */
export function renderRunBadges({ state, verdict, simulated }: Run): Child {
  return [
    state !== "completed" && ui.renderBadge(state),
    verdict && ui.renderBadge(verdict),
    simulated && ui.renderBadge("Simulated", "warning"),
  ];
}
