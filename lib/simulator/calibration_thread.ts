// Worker entry point for `runCalibration`: starts the calibration server and posts its URL.
import "../util/polyfills.ts";
import { setImmediate } from "node:timers";
import { findEpollLimitation } from "../transports/epoll/self_test.ts";
import { handleStopMessage } from "../transports/epoll/stop_thread.ts";
import type { Clock } from "../util/clock.ts";
import { CALIBRATION_TIMING, startCalibrationServer } from "../executor/calibration_server.ts";

/**
 * A clock that never busy-polls, because the OS often schedules the client on this thread's core,
 * where polling would delay it. A late timer causes no error, as the server reports actual times.
 */
function createSleepingClock(): Clock {
  let timer: ReturnType<typeof setTimeout> | undefined;
  let scheduledAtMs = Infinity;
  return {
    now: () => performance.now(),
    setTimer(atMs, callback) {
      if (atMs >= scheduledAtMs) return;
      clearTimeout(timer);
      const delayMs = atMs - performance.now();
      const onTimer = (): void => (scheduledAtMs = Infinity, callback());
      scheduledAtMs = delayMs > 0 ? atMs : -Infinity;
      if (delayMs > 0) timer = setTimeout(onTimer, Math.floor(delayMs));
      else setImmediate(onTimer);
    },
  };
}

handleStopMessage();
const options = await findEpollLimitation()
  ? { clock: createSleepingClock() }
  : { usesEpoll: true };
const { url } = await startCalibrationServer(CALIBRATION_TIMING, options);
(self as unknown as Worker).postMessage(url);
