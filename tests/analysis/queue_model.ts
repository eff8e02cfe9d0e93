import TinyQueue from "tinyqueue";
import { computeMetrics } from "../../lib/analysis/metrics.ts";
import { SampleAccumulator } from "../../lib/analysis/sample_accumulator.ts";
import { isClosedLoop } from "../../lib/load/profiles.ts";
import { createUniformSessions } from "../../lib/plan/request_source.ts";
import { generateSessionSchedule } from "../../lib/plan/session_schedule.ts";

/**
 * Discrete-event simulation of one repeat on a FIFO engine with `slots` parallel slots. The first
 * token arrives after 10% of the service time. Sending stops after `maxMissCount` SLO misses.
 * A request for which `isDisconnected` is true frees its slot after half of the service time.
 */
export function simulateQueue(engine, load, requests, maxMissCount = Infinity) {
  const { slots, serviceMs, slo, seed = 0, turns = 1, thinkMs = 0 } = engine;
  const source = {
    ...createUniformSessions(Infinity, turns),
    getSessionStartMs: (index) => 1000 * index,
  };
  const sessions = [...generateSessionSchedule(source, { load, requests }, seed)];
  const initialSessions = sessions.splice(0, isClosedLoop(load) ? load.concurrency : Infinity);
  const pending = new TinyQueue(
    initialSessions.map(({ requestCount: turns, startMs: start_ms }) => ({
      turns,
      turn: 0,
      due: start_ms || 0,
    })),
    (a, b) => a.due - b.due,
  );
  const samples = new SampleAccumulator(slo);
  const slotFreeTimes = new Array(slots).fill(0);
  for (let stopMs = Infinity; pending.peek()?.due <= stopMs;) {
    const { turns, turn, due } = pending.pop();
    const slot = slotFreeTimes.indexOf(Math.min(...slotFreeTimes));
    const isDisconnected = engine.isDisconnected?.(samples.count);
    const startMs = Math.max(due, slotFreeTimes[slot]);
    const durationMs = serviceMs() / (isDisconnected ? 2 : 1);
    const end = slotFreeTimes[slot] = startMs + durationMs;
    samples.add({
      index: samples.count,
      outcome: "ok",
      turn,
      due_ms: due,
      sent_ms: due,
      held_ms: 0,
      ttft_ms: startMs - due + durationMs / 10,
      e2e_ms: startMs - due + durationMs,
      gaps_ms: [0.9 * durationMs],
      input_tokens: 8,
      output_tokens: 2,
      ...engine.isStreamed === false && { streamed: false, ttft_ms: null, gaps_ms: [] },
      ...isDisconnected && { outcome: "disconnected", planned_disconnect: true, ended_ms: end },
    });
    if (samples.sums.scored - samples.sums.met > maxMissCount) stopMs = Math.min(stopMs, end);
    if (turn + 1 < turns) pending.push({ turns, turn: turn + 1, due: end + thinkMs });
    else if (sessions.length > 0) {
      pending.push({ turns: sessions.shift().requestCount, turn: 0, due: end });
    }
  }
  return samples;
}

/** Pools `repeats` into one MEASURED step result. */
export function createStepResult(load, repeats) {
  return { ...computeMetrics(repeats), load, state: "MEASURED", stopped: null };
}
