import pLimit from "p-limit";
import { BodyBuilder, type HistoryEntry } from "../plan/body_builder.ts";
import { getImageCount } from "../plan/images.ts";
import type { RequestSource } from "../plan/request_source.ts";
import { EMPTY_HISTORY } from "../plan/session_history.ts";
import type { PlannedSession } from "../plan/session_schedule.ts";
import { selectStartPoint } from "../plan/start_point.ts";
import { getProtocol } from "../protocols/registry.ts";
import type { Failure } from "../transports/transport.ts";
import { sendWarmUpRequest } from "./engine_warm_up.ts";
import type { BuiltRequest, RequestBuilder, RequestPosition } from "./request_builder.ts";
import { SessionTracker, type UnblockedRequest } from "./session_tracker.ts";
import type { TokenBudget } from "./token_budget.ts";
import { getPromptTokens } from "./usage_validation.ts";

/** Each warm-up request prefills a whole context, so an unbounded queue could exceed the timeout. */
const MAX_CONCURRENT_WARM_UPS = 16;
/** The length of a skipped reply whose request has no output limit. */
const DEFAULT_REPLY_TOKENS = 128;

type ReadyRequest = [request: BuiltRequest, dueMs: number];

/** Starts a shard's initial sessions at their start points, with their contexts in the cache. */
export class SteadyStateStarter {
  readonly #bodies: BodyBuilder;
  readonly #abortController = new AbortController();
  readonly #limit = pLimit(MAX_CONCURRENT_WARM_UPS);
  /** The first failure of a warm-up request. No further one is sent after it. */
  failure: Failure | undefined;

  constructor(
    readonly source: RequestSource,
    readonly builder: RequestBuilder,
    readonly sessions: PlannedSession[],
    readonly budget?: TokenBudget,
  ) {
    this.#bodies = new BodyBuilder(builder.plan, builder.assignment.step);
  }

  abort(): void {
    this.#abortController.abort();
  }

  resumeSessions(): Promise<ReadyRequest[][]> {
    return Promise.all(this.sessions.map((session) => this.#resumeSession(session)));
  }

  /** Skips the requests before the session's start point, and returns those that are then ready. */
  async #resumeSession(session: PlannedSession): Promise<ReadyRequest[]> {
    const { source, builder } = this;
    const point = selectStartPoint(source, session, builder.plan.manifest.workload);
    const tracker = session.requestCount > 1
      ? new SessionTracker(source.graph, session)
      : undefined;
    const { firstRequestIndex } = session;
    const unblocked: UnblockedRequest[] = [
      { index: firstRequestIndex, dependencyEndMs: 0, unblockedMs: 0, history: EMPTY_HISTORY },
      // Otherwise the executor schedules them when it sends the first request.
      ...point.offsetsMs.get(firstRequestIndex)! >= 0 ? [] : tracker!.getOtherRoots(0),
    ];
    const ready: ReadyRequest[] = [];
    // The iterator also visits the elements that the loop appends.
    for (const { index, history = EMPTY_HISTORY } of unblocked) {
      const position = { session, index, planned: source.getRequest(index) };
      const dueMs = point.offsetsMs.get(index)!;
      if (dueMs >= 0) {
        ready.push([builder.buildRequest(position, history, tracker), dueMs]);
        continue;
      }
      const entry: HistoryEntry = { request: position.planned, reply: "" };
      if (point.warmUpIndexes.has(index)) {
        await this.#limit(() => this.#warmUp(position, entry, history));
        tracker!.reuse.addPrompt(position.planned);
      }
      if (tracker!.history.isParent(index)) {
        const tokenCount = position.planned.output_tokens ?? DEFAULT_REPLY_TOKENS;
        entry.reply = this.#bodies.generateReply(index, tokenCount);
        tracker!.history.setEntries(index, [...history, entry]);
      }
      unblocked.push(...tracker!.completeRequest(index, dueMs));
    }
    return ready;
  }

  /** Sends the request of `entry` with one output token, and sets `entry.contextTokens`. */
  async #warmUp(position: RequestPosition, entry: HistoryEntry, history: HistoryEntry[]) {
    const { plan, assignment, transport } = this.builder;
    const stopSignal = this.#abortController.signal;
    if (stopSignal.aborted) return;
    const timeout = AbortSignal.timeout(Math.ceil(plan.manifest.workload.timeout_seconds * 1000));
    const protocol = getProtocol(plan.targets[assignment.step.engine].api, plan.manifest.workload);
    const request = { ...entry.request, output_tokens: protocol.minOutputTokens ?? 1 };
    const body = this.#bodies.buildBody(request, history, position.session.sessionIndex);
    const { input_tokens: inputTokens, output_tokens: outputTokens, bytes } = body;
    const imageCount = [...history, entry]
      .reduce((sum, { request }) => sum + getImageCount(plan.manifest.workload, request), 0);
    const size = {
      planned: request,
      inputTokens,
      outputTokens,
      imageCount,
      byteCount: bytes.length,
    };
    // The budget retains the whole reservation. Once it is exhausted, the step sends nothing.
    if (this.budget && this.budget.reserveTokens(size) === undefined) return;
    const failure = await sendWarmUpRequest(
      transport,
      protocol,
      body.bytes,
      AbortSignal.any([stopSignal, timeout]),
      {
        headers: this.builder.createSessionHeaders(position, history),
        onResponse: (response) =>
          entry.contextTokens = getPromptTokens(response, { inputTokens: body.input_tokens }) ??
            body.input_tokens,
      },
    );
    if (!failure || stopSignal.aborted) return;
    this.failure = failure;
    this.abort();
  }
}
