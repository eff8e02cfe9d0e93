import { createLoadProfile } from "../load/profiles.ts";
import { createSha256, DIGEST_BYTES } from "../util/hash.ts";
import { createRequestSource, type RunPlan } from "../plan/run_plan.ts";
import { generateSessionSchedule } from "../plan/session_schedule.ts";
import type { StepAssignment } from "../executor/step_messages.ts";

const BUFFER_BYTES = 2048 * DIGEST_BYTES;

/** The SHA-256 of the body digests assigned to a shard; null for a step with no request limit. */
export function computeAssignmentDigest(
  plan: RunPlan,
  { step, shard, digests }: StepAssignment,
): string | null {
  if (!digests) return null;
  // Arrival times do not affect which sessions a shard gets, and generating them is the main cost.
  const { concurrency } = createLoadProfile(step.load).getPeakLoad();
  const untimedStep = { load: { concurrency }, requests: step.requests };
  const sessions = generateSessionSchedule(createRequestSource(plan.data), untimedStep, 0, shard);
  const hash = createSha256();
  const buffer = new Uint8Array(BUFFER_BYTES);
  let bufferedBytes = 0;
  for (const { firstRequestIndex, requestCount } of sessions) {
    const endOffset = (firstRequestIndex + requestCount) * DIGEST_BYTES;
    for (let offset = firstRequestIndex * DIGEST_BYTES; offset < endOffset; offset++) {
      buffer[bufferedBytes++] = digests.sha256[offset];
      if (bufferedBytes < BUFFER_BYTES) continue;
      hash.update(buffer);
      bufferedBytes = 0;
    }
  }
  return hash.update(buffer.subarray(0, bufferedBytes)).digest("hex");
}
