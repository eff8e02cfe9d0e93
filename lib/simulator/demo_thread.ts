// Worker entry point for `startDemo`: starts the engines and posts their endpoints.
import "../util/polyfills.ts";
import * as v from "valibot";
import { handleStopMessage } from "../transports/epoll/stop_thread.ts";
import { DEMO_ENGINES } from "./demo_engines.ts";
import { startSimulator } from "./server.ts";
import { SimulatorSettings } from "./settings.ts";

handleStopMessage();
const engines = Object.entries(DEMO_ENGINES).map(([name, timing]) => {
  const { addr } = startSimulator(v.parse(SimulatorSettings, { model: "simulated", ...timing }));
  return [name, { endpoint: `http://127.0.0.1:${addr.port}` }];
});
(self as unknown as Worker).postMessage(Object.fromEntries(engines));
