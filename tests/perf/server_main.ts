// The calibration server as a process: server_main.ts PORT TTFT_MS ITL_MS SECONDS
import { startCalibrationServer } from "../../lib/executor/calibration_server.ts";
import { findEpollLimitation } from "../../lib/transports/epoll/self_test.ts";

const [port, ttft_ms, itl_ms, seconds] = Deno.args.map(Number);
await startCalibrationServer({ ttft_ms, itl_ms }, {
  port,
  usesEpoll: !await findEpollLimitation(),
});
setTimeout(() => Deno.exit(), seconds * 1000);
