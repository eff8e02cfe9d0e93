import { Buffer } from "node:buffer";
import { setImmediate } from "node:timers/promises";
import { DIGEST_BYTES, hashDigestList } from "../util/hash.ts";
import { BodyBuilder } from "./body_builder.ts";
import { BodyHasher } from "./body_hasher.ts";
import type { RequestSource } from "./request_source.ts";
import { createRequestSource, type PlannedStep, type RunPlan } from "./run_plan.ts";
import { EMPTY_HISTORY, SessionHistory } from "./session_history.ts";
import { generateSessionSchedule, type ShardAssignment } from "./session_schedule.ts";

/** Hashing yields to the event loop at this interval, so that it can be cancelled. */
const BATCH_MS = 2;

/** The hashes of a step's planned bodies, by plan index, in shared memory. */
export interface RequestDigests {
  /** `DIGEST_BYTES` for each request. */
  sha256: Uint8Array;
  /** A shard compares these before each send, instead of computing the SHA-256 again. */
  checksums: Uint32Array;
}

export interface HashOptions {
  source?: RequestSource;
  /** The digests of other shards' requests remain zero. */
  shard?: ShardAssignment;
  /** Called after each batch. It may throw to cancel the hashing. */
  onHashed?: (count: number) => void;
}

/** Hashes a step's planned bodies. Live replies are hashed as empty. */
export async function hashStepRequests(
  plan: RunPlan,
  step: PlannedStep & { requests: number },
  { source = createRequestSource(plan.data), shard, onHashed }: HashOptions = {},
): Promise<RequestDigests> {
  const sha256 = Buffer.from(new SharedArrayBuffer(step.requests * DIGEST_BYTES));
  const checksums = new Uint32Array(
    new SharedArrayBuffer(step.requests * Uint32Array.BYTES_PER_ELEMENT),
  );
  const builder = new BodyBuilder(plan, step);
  const hasher = new BodyHasher();
  let batchCount = 0, batchEndMs = performance.now() + BATCH_MS;
  for (const session of generateSessionSchedule(source, step, plan.manifest.workload.seed, shard)) {
    const { firstRequestIndex, requestCount } = session;
    const history = requestCount > 1 ? new SessionHistory(source.graph, session) : undefined;
    for (let index = firstRequestIndex; index < firstRequestIndex + requestCount; index++) {
      const request = source.getRequest(index);
      const entries = history?.takeEntries(index) ?? EMPTY_HISTORY;
      const body = builder.buildBody(request, entries, session.sessionIndex);
      const hashes = hasher.hashBody(body.bytes, body.unchangedByteCount);
      sha256.write(hashes.sha256, index * DIGEST_BYTES, "hex");
      checksums[index] = hashes.checksum;
      if (history?.isParent(index)) {
        history.setEntries(index, [...entries, { request, reply: "" }]);
      }
      batchCount++;
      if (performance.now() < batchEndMs) continue;
      await setImmediate();
      onHashed?.(batchCount);
      [batchCount, batchEndMs] = [0, performance.now() + BATCH_MS];
    }
  }
  onHashed?.(batchCount);
  return { sha256: new Uint8Array(sha256.buffer), checksums };
}

export interface HashedStep {
  step: PlannedStep;
  /** Null if only the duration limits the step. */
  digests: RequestDigests | null;
}

/** Hashes one load's steps. Steps with identical bodies share one digest array. */
export async function hashSteps(
  plan: RunPlan,
  steps: PlannedStep[],
  onHashed?: (count: number) => void,
): Promise<HashedStep[]> {
  const digestsByKey = new Map<string, RequestDigests>();
  const hashed: HashedStep[] = [];
  for (const step of steps) {
    const { requests, salt, engine } = step;
    const { api, model } = plan.targets[engine];
    const { extra, max_tokens_field } = plan.manifest.engines[engine];
    const key = JSON.stringify([salt, api, model, extra, max_tokens_field]);
    if (digestsByKey.has(key)) onHashed?.(requests!);
    else if (requests !== null) {
      digestsByKey.set(key, await hashStepRequests(plan, { ...step, requests }, { onHashed }));
    }
    hashed.push({ step, digests: digestsByKey.get(key) ?? null });
  }
  return hashed;
}

/** Returns one digest over the planned bodies of all repeats of one engine at one load. */
export function computePlannedDigest(repeats: HashedStep[]): string | null {
  return repeats[0].digests && hashDigestList(repeats.map(({ digests }) => digests!.sha256));
}
