import { setTimeout as sleep } from "node:timers/promises";
import type { Deployment } from "../schema/deployment.ts";
import { createControlRequest, sendControlRequest } from "../transports/control_request.ts";
import { resolveTarget } from "../transports/secrets.ts";
import type { HeaderMap } from "../transports/transport.ts";
import { getEpochMs } from "../util/clock.ts";
import { PowerSeries } from "./power_series.ts";

const SCRAPE_TIMEOUT_MS = 5000;

/** From 100 ms, 2% of the elapsed time up to 1 s. It grows again in a long step, to limit memory. */
function getScrapeIntervalMs(elapsedMs: number): number {
  return Math.max(100, Math.min(elapsedMs / 50, 1000), elapsedMs / 2000);
}

/** Scrapes an engine's GPU exporters together during one repeat. */
export class PowerScraper {
  readonly #stopController = new AbortController();
  readonly #series: PowerSeries;
  readonly #urls: URL[];
  readonly #scrapeLoop: Promise<void>;

  /** Only the secrets that a URL names are taken from `engineHeaders`. No header is sent. */
  constructor(deployment: Deployment, engineHeaders: HeaderMap, startEpochMs: number) {
    this.#series = new PowerSeries(deployment);
    this.#urls = [deployment.power_metrics!].flat()
      .map((url) => new URL(resolveTarget(url, engineHeaders).url));
    for (const url of this.#urls) if (url.pathname === "/") url.pathname = "/metrics";
    this.#scrapeLoop = this.#runScrapeLoop(startEpochMs);
  }

  async stop(): Promise<PowerSeries> {
    this.#stopController.abort();
    await this.#scrapeLoop;
    return this.#series;
  }

  async #runScrapeLoop(startEpochMs: number): Promise<void> {
    const { signal } = this.#stopController;
    while (!signal.aborted) {
      const sentMs = getEpochMs() - startEpochMs;
      const responses = await Promise.all(this.#urls.map((url) =>
        sendControlRequest(
          createControlRequest("GET", url, {}),
          AbortSignal.any([signal, AbortSignal.timeout(SCRAPE_TIMEOUT_MS)]),
        )
      ));
      if (signal.aborted) return;
      const receivedMs = getEpochMs() - startEpochMs;
      const failedIndex = responses.findIndex(({ failure, status }) => failure || status >= 300);
      if (failedIndex < 0) {
        this.#series.addScrape(responses.map(({ text }) => text), sentMs, receivedMs);
      } else {
        const { failure, status } = responses[failedIndex];
        // A failure's message or a response's body could quote a secret in the URL.
        this.#series.addFailure(failure?.outcome ?? `HTTP ${status}`, failedIndex);
      }
      // The promise rejects only when `stop` aborts it.
      await sleep(getScrapeIntervalMs(receivedMs), undefined, { signal }).catch(() => {});
    }
  }
}
