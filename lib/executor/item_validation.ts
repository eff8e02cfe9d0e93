import type { Failure } from "../transports/transport.ts";
import type { BuiltRequest } from "./request_builder.ts";
import type { ResponseAccumulator } from "./response_accumulator.ts";

/** Checks that a response has one result for each item of its request. */
export function findItemFailure(
  { items }: BuiltRequest,
  { itemCount }: ResponseAccumulator,
): Failure | undefined {
  if (itemCount === 0) return { outcome: "empty_reply", message: "the response has no result" };
  if (!items || itemCount === items.expectedCount) return undefined;
  // An engine that ignores `top_n` has done the same work.
  if (itemCount === items.sentCount) return undefined;
  const message = `the response has ${itemCount} of ${items.expectedCount} expected results`;
  return { outcome: "stream_error", message };
}
