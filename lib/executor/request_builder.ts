import { BodyBuilder, type HistoryEntry } from "../plan/body_builder.ts";
import { getImageCount } from "../plan/images.ts";
import type { PlannedRequest } from "../plan/request_source.ts";
import type { RunPlan } from "../plan/run_plan.ts";
import type { PlannedSession } from "../plan/session_schedule.ts";
import type { EncodedBody } from "../protocols/protocol.ts";
import type { EncodedRequest, HeaderMap, Transport } from "../transports/transport.ts";
import { RunbindError } from "../util/error.ts";
import { computeChecksum, createSha256, DIGEST_BYTES } from "../util/hash.ts";
import type { SessionTracker } from "./session_tracker.ts";
import type { StepAssignment } from "./step_messages.ts";

export interface RequestPosition {
  session: PlannedSession;
  /** The request's index in the plan. */
  index: number;
  planned: PlannedRequest;
}

/** A request that is encoded for the transport and verified against its preflight checksum. */
export interface BuiltRequest extends RequestPosition {
  /** Undefined for a single-request session. */
  tracker?: SessionTracker;
  history: HistoryEntry[];
  encoded: EncodedRequest;
  sha256: string;
  /** The digest of the body with empty replies, if the body includes live replies. */
  plannedSha256?: string;
  byteCount: number;
  /** The synthetic images in the body, those of its history included. */
  imageCount: number;
  inputTokens: number | null;
  outputTokens: number | null;
  items?: EncodedBody["items"];
  /** The body, if `client.store_text` is set. */
  text?: string;
}

function computeSha256Sync(bytes: Uint8Array): string {
  return createSha256().update(bytes).digest("hex");
}

export class RequestBuilder {
  readonly #bodies: BodyBuilder;

  constructor(
    readonly plan: RunPlan,
    readonly assignment: StepAssignment,
    readonly transport: Transport,
  ) {
    this.#bodies = new BodyBuilder(plan, assignment.step);
  }

  /**
   * The id is the same for all requests of one conversation in one play, and for its forks, which
   * share its context. It is a digest, so it discloses no text of the trace.
   */
  createSessionHeaders(
    { session, planned }: RequestPosition,
    history: HistoryEntry[],
  ): HeaderMap | undefined {
    const name = this.plan.manifest.workload.session_header;
    if (!name) return undefined;
    const { salt, step, repeat } = this.assignment.step;
    const { agent_id } = history[0]?.request ?? planned;
    const key = JSON.stringify([salt, step, repeat, session.sessionIndex, agent_id]);
    return { [name.toLowerCase()]: createSha256().update(key).digest("hex").slice(0, 32) };
  }

  /** Throws `body_mismatch` if the body differs from the one that preflight hashed. */
  buildRequest(
    { session, index, planned }: RequestPosition,
    history: HistoryEntry[],
    tracker?: SessionTracker,
  ): BuiltRequest {
    let plannedSha256: string | undefined;
    if (history.length > 0) {
      const withoutReplies = history.map(({ request }) => ({ request, reply: "" }));
      const { bytes } = this.#bodies.buildBody(planned, withoutReplies, session.sessionIndex);
      plannedSha256 = this.#verifyPlannedBody(bytes, index);
    }
    const { bytes, input_tokens, output_tokens, items } = this.#bodies.buildBody(
      planned,
      history,
      session.sessionIndex,
    );
    const sha256 = plannedSha256 ? computeSha256Sync(bytes) : this.#verifyPlannedBody(bytes, index);
    const headers = this.createSessionHeaders({ session, index, planned }, history);
    const { workload } = this.plan.manifest;
    let imageCount = getImageCount(workload, planned);
    for (const { request } of history) imageCount += getImageCount(workload, request);
    return {
      session,
      index,
      planned,
      tracker,
      history,
      encoded: this.transport.encodeRequest(bytes, headers),
      sha256,
      plannedSha256,
      byteCount: bytes.length,
      imageCount,
      inputTokens: input_tokens,
      outputTokens: output_tokens,
      items,
      text: this.plan.manifest.client?.store_text ? new TextDecoder().decode(bytes) : undefined,
    };
  }

  /** Returns the SHA-256 of a planned body, which is computed here only if preflight did not. */
  #verifyPlannedBody(bytes: Uint8Array, index: number): string {
    const { digests } = this.assignment;
    if (!digests) return computeSha256Sync(bytes);
    if (computeChecksum(bytes) !== digests.checksums[index]) {
      const message = `request ${index} was not sent: its body differs from its preflight digest`;
      throw new RunbindError("check", "body_mismatch", message);
    }
    return digests.sha256.subarray(index * DIGEST_BYTES, (index + 1) * DIGEST_BYTES).toHex();
  }
}
