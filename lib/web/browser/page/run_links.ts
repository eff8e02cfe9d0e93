// The routes that lead to runs, and the list's route as the user left it.
import type { Run } from "../../../schema/run.ts";
import { formatUrl, parseRoute } from "./router.ts";

const LIST_URL_KEY = "runbind-list-url";

export function formatRunUrl(id: string): string {
  return `#/runs/${id}`;
}

export function formatCompareUrl(ids: Iterable<string>): string {
  return `#/compare/${[...ids].join(",")}`;
}

/** The trend of a run's workload. Labels are omitted, since one such as `commit` matches one run. */
export function formatTrendUrl({ summary }: Run): string {
  return formatUrl("#/trend", { workload: summary?.workload_id });
}

export function saveListUrl(query: URLSearchParams): void {
  sessionStorage.setItem(LIST_URL_KEY, formatUrl("#/", query));
}

/** Returns the route of the list with its latest filters, page and selection. */
export function getListUrl(): string {
  return sessionStorage.getItem(LIST_URL_KEY) ?? "#/";
}

export function removeFromListSelection(id: string): void {
  const { query } = parseRoute(getListUrl());
  query.delete("selected", id);
  saveListUrl(query);
}
