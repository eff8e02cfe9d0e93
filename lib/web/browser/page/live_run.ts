// Follows a queued or running run, across restarts of the service and dropped connections.
import type { RunPage } from "../../../schema/api.ts";
import type { Run } from "../../../schema/run.ts";
import { formatCountWithNoun } from "../../../util/format.ts";
import { type Child, createElement as h } from "../ui/dom.ts";
import { createConnectionError, fetchJson, readEvents, toRunbindError } from "./api_client.ts";
import { retryRequest, startPolling } from "./polling.ts";
import type { ProgressPanel } from "./progress_panel.ts";
import { getRunTitle } from "./run_badges.ts";
import { formatRunUrl } from "./run_links.ts";

async function describeQueue({ id }: Run, signal: AbortSignal): Promise<Child> {
  const [running, queued] = await Promise.all(
    ["running", "queued"].map(async (state) =>
      (await fetchJson<RunPage>(`v1/runs?state=${state}&limit=200`, { signal })).runs
    ),
  );
  // Pages list the newest run first.
  const earlierRuns = queued.slice(queued.findIndex((run) => run.id === id) + 1 || Infinity);
  const [first, ...others] = [...running.filter((run) => run.id !== id), ...earlierRuns.reverse()];
  if (!first) return "Queued: about to start";
  return [
    "Queued: waiting for ",
    h("a", { href: formatRunUrl(first.id) }, `${getRunTitle(first)} (${first.id})`),
    others.length > 0 && ` and ${formatCountWithNoun(others.length, "other run")}`,
  ];
}

/** Displays the progress of `run` in `panel`, and returns the run once it has ended. */
export async function watchRun(
  run: Run,
  panel: ProgressPanel,
  signal: AbortSignal,
  onState: (run: Run) => void,
): Promise<Run> {
  const pollController = new AbortController();
  let isWaiting = false;

  const showQueue = async (): Promise<void> => {
    // The event stream reports connection errors, and the next poll retries.
    const text = isWaiting && await describeQueue(run, signal).catch(() => null);
    if (text && isWaiting) panel.setStatus(text);
  };
  const showState = (currentRun: Run): void => {
    const { state, progress, source } = currentRun;
    isWaiting = state === "queued";
    onState(currentRun);
    if (progress) panel.update(progress);
    else if (isWaiting) panel.setStatus("Queued");
    else if (source === "cli") {
      panel.setStatus("Running on the command line, which shows its progress");
    } else panel.setStatus("Running");
    showQueue();
  };
  const readUntilEnded = async (): Promise<Run> => {
    let endedRun: Run | undefined;
    await readEvents(`v1/runs/${run.id}/events`, signal, ({ event, data }) => {
      const value = JSON.parse(data);
      if (event === "state") showState(value);
      else if (event === "progress") panel.update(value);
      else if (event === "done") endedRun = value;
      else if (event === "error") throw toRunbindError(value);
    });
    if (!endedRun) throw createConnectionError();
    return endedRun;
  };

  showState(run);
  startPolling(AbortSignal.any([signal, pollController.signal]), showQueue);
  return await retryRequest(readUntilEnded, signal, () => {
    isWaiting = false;
    panel.showReconnecting();
  }).finally(() => pollController.abort());
}
