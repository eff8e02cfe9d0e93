// States which engine is cheapest within the SLO, for the terminal, Markdown and the page.
import type { Deployment } from "../schema/deployment.ts";
import type { Report, StepResult } from "../schema/report.ts";
import { formatCountWithNoun, formatNumber } from "../util/format.ts";
import { getDeployment, hasPrice } from "./cost.ts";
import { describeCapacityLoad } from "./describe_capacity.ts";
import { describeSlo, getSloShare, hasSlo, isSloMet } from "./slo.ts";

/** The denominators of a cost, in order of preference. */
const COST_BASES = [
  { field: "per_million_output_tokens", unit: "million output tokens" },
  { field: "per_audio_hour", unit: "hour of audio" },
  { field: "per_million_total_tokens", unit: "million total tokens" },
  { field: "per_thousand_requests", unit: "1,000 requests" },
] as const;
type CostBasis = typeof COST_BASES[number];

interface Candidate {
  name: string;
  report: Report;
  isPriced: boolean;
  /** The steps that met the SLO or, without one, the MEASURED steps. */
  steps: StepResult[];
}

/** Such as "2 GPUs, 5 per hour"; empty if nothing is declared. */
export function describeDeployment(deployment: Deployment): string {
  const { gpus, price_per_hour, price_per_million_tokens: prices } = deployment;
  return [
    gpus && formatCountWithNoun(gpus, "GPU"),
    price_per_hour !== undefined && `${price_per_hour} per hour for the deployment`,
    prices && `${prices.input} per million input and ${prices.output} per million output tokens`,
  ].filter(Boolean).join(", ");
}

/** The first basis on which every step with a cost can be compared. */
function selectCostBasis(steps: StepResult[]): CostBasis {
  const priced = steps.filter(({ cost }) => typeof cost?.per_thousand_requests === "number");
  return COST_BASES.find(({ field }) => priced.every(({ cost }) => cost![field] !== null))!;
}

/** Omits ramps, whose cost is an average over many loads. */
function listCandidates(reports: Report[]): Candidate[] {
  return reports.flatMap((report, index) =>
    [...Map.groupBy(report.results.filter(({ load }) => !load.stages), ({ engine }) => engine)].map(
      ([engine, steps]) => ({
        name: reports.length > 1 ? `${engine} (report ${index + 1})` : engine,
        report,
        isPriced: hasPrice(getDeployment(report, engine)),
        steps: steps.filter((step) =>
          hasSlo(report) ? isSloMet(step, report) : step.state === "MEASURED"
        ),
      }),
    )
  );
}

/** Each candidate's lowest cost, in ascending order. Of equal costs, the higher throughput is first. */
function rankCandidates(candidates: Candidate[], { field }: CostBasis) {
  const getRate = ({ throughput }: StepResult): number => throughput.requests_per_second ?? 0;
  return candidates.flatMap((candidate) =>
    candidate.steps
      .flatMap((step) => {
        const cost = step.cost?.[field] ?? null;
        return cost === null ? [] : { candidate, step, cost };
      })
      .sort((a, b) => a.cost - b.cost || getRate(b.step) - getRate(a.step)).slice(0, 1)
  ).sort((a, b) => a.cost - b.cost);
}

function describeExclusion({ name, report, isPriced, steps }: Candidate): string {
  if (!isPriced) return `${name} has no declared price.`;
  if (steps.length > 0) {
    const hasDisconnects = steps.some(({ requests }) => requests.disconnected);
    const counts = hasDisconnects ? "the tokens billed for its disconnects" : "its token counts";
    return `${name} has no cost, because ${counts} are unknown.`;
  }
  return `${name} ${hasSlo(report) ? "met the SLO at no tested load" : "has no MEASURED step"}.`;
}

/** Sentences that rank the engines of `reports` by cost; empty if none declares a price. */
export function describeCheapest(reports: Report[]): string[] {
  const candidates = listCandidates(reports);
  if (!candidates.some(({ isPriced }) => isPriced)) return [];
  if (new Set(reports.map((report) => `${describeSlo(report)} ${getSloShare(report)}`)).size > 1) {
    return ["The reports have different SLOs, so their costs are not ranked."];
  }
  const isBounded = hasSlo(reports[0]);
  if (isBounded && candidates.every(({ steps }) => steps.length === 0)) {
    return ["No engine met the SLO at any tested load, so none is cheapest within it."];
  }
  const basis = selectCostBasis(candidates.flatMap(({ steps }) => steps));
  const ranking = rankCandidates(candidates, basis);
  const exclusions = candidates
    .filter((candidate) => !ranking.some((entry) => entry.candidate === candidate))
    .map(describeExclusion);
  if (ranking.length === 0) return ["No engine can be ranked by cost.", ...exclusions];
  const describeCost = ({ candidate, step, cost }: typeof ranking[number]): string =>
    `${formatNumber(cost)} per ${basis.unit} at ${
      describeCapacityLoad(step.load, candidate.report)
    }`;
  const [best, ...others] = ranking;
  const isTie = others[0]?.cost === best.cost;
  const rank = others.length === 0
    ? "'s lowest cost"
    : isTie
    ? " ties for cheapest"
    : " is cheapest";
  const scope = isBounded ? "within the SLO" : "at any latency (no SLO is set)";
  return [
    `${best.candidate.name}${rank} ${scope}, by declared price: ${describeCost(best)}.`,
    ...others.map((entry) => `${entry.candidate.name} costs ${describeCost(entry)}.`),
    ...exclusions,
  ];
}
