// The fields of a request record that only the tail explanation reads.
import type { ResponseMetadata } from "../protocols/response_metadata.ts";
import { findLongestGap, type RequestRecord } from "../schema/request_record.ts";
import type { Redactor } from "../transports/redactor.ts";
import type { LagProbe } from "./lag_probe.ts";
import { roundMs } from "./output_events.ts";

/** No character of it has a meaning in a terminal, a shell, HTML or a spreadsheet formula. */
const REQUEST_ID = /^[a-z\d][\w.:/+=-]{0,127}$/i;
/** An engine's clock and rounding may put its time slightly above the measured one. */
const CLAIM_TOLERANCE = 1.01, CLAIM_TOLERANCE_MS = 1;

/**
 * Copies the server's id and times to `record`, except a time that exceeds the measured latency.
 * Unless `allowsEngineText`, an id needs a digit, so that an echoed word of a trace is dropped.
 */
export function setServerFields(
  record: RequestRecord,
  { requestId = "", queueMs = NaN, prefillMs = NaN }: ResponseMetadata,
  redactor: Redactor,
  allowsEngineText: boolean,
): void {
  if (REQUEST_ID.test(requestId) && (allowsEngineText || /\d/.test(requestId))) {
    record.server_request_id = redactor.redactText(requestId).slice(0, 128);
  }
  const limitMs = (record.ttft_ms ?? record.e2e_ms ?? NaN) * CLAIM_TOLERANCE + CLAIM_TOLERANCE_MS;
  if (queueMs <= limitMs) record.server_queue_ms = roundMs(queueMs);
  if (prefillMs <= limitMs) record.server_prefill_ms = roundMs(prefillMs);
}

/** `firstAt` is the time of the first output event, on the clock of `lagProbe`. */
export function setGapLag(
  record: RequestRecord,
  firstAt: number,
  lagProbe: LagProbe,
): void {
  if (lagProbe.stallDurationsMs.length === 0) return;
  const { gapMs, endOffsetMs } = findLongestGap(record.gaps_ms);
  const lagMs = Math.min(gapMs, lagProbe.getStallMs(firstAt + endOffsetMs));
  if (lagMs > 0) record.gap_lag_ms = roundMs(lagMs);
}
