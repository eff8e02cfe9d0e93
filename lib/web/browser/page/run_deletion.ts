import { RunbindError } from "../../../util/error.ts";
import { formatCountWithNoun } from "../../../util/format.ts";
import { sendRequest } from "./api_client.ts";
import { removeFromListSelection } from "./run_links.ts";

const MAX_TITLES_SHOWN = 10;

/** Asks the user to confirm the deletion of the runs with these titles. */
export function promptForDeletion(titles: string[]): boolean {
  const lines = titles.slice(0, MAX_TITLES_SHOWN);
  if (titles.length > lines.length) lines.push(`and ${titles.length - lines.length} more`);
  const question = `Delete ${formatCountWithNoun(titles.length, "run")}, with reports and results?`;
  return confirm(`${question} This cannot be undone.\n\n${lines.join("\n")}`);
}

/** Succeeds if the run has already been deleted elsewhere. */
export async function deleteRun(id: string): Promise<void> {
  await sendRequest(`v1/runs/${encodeURIComponent(id)}`, { method: "DELETE" }).catch((error) => {
    if (!(error instanceof RunbindError && error.code === "run_not_found")) throw error;
  });
  removeFromListSelection(id);
}
