// Routes have the form `#/name/argument?query`. A view keeps its state in the query.
import type { Child } from "../ui/dom.ts";

export interface Route {
  name: string;
  argument: string;
  query: URLSearchParams;
}

/** An undefined or empty value omits the parameter, and an array repeats it. */
export type QueryInit = URLSearchParams | Record<string, string | string[] | undefined>;

export interface UrlState {
  /** The query at the time when the view was opened. */
  query: URLSearchParams;
  /** Replaces the query without rendering or a history entry. A no-op once the view is closed. */
  replaceQuery(query: QueryInit): void;
}

/** Renders a route. `signal` is aborted when the user navigates away. */
export type View = (argument: string, signal: AbortSignal, url: UrlState) => Child | Promise<Child>;

export function parseRoute(hash: string): Route {
  const [, name = "", argument = "", query] = hash.match(
    /^#?\/?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?/,
  )!;
  // `#/runs` without an id is the list.
  return {
    name: name === "runs" && !argument ? "" : name,
    argument,
    query: new URLSearchParams(query),
  };
}

/** Appends `query` to `path`, which is a route such as `#/new` or the path of an API request. */
export function formatUrl(path: string, query: QueryInit = {}): string {
  const entries = query instanceof URLSearchParams ? [...query] : Object.entries(query)
    .flatMap(([name, values]) => [values].flat().flatMap((value) => value ? [[name, value]] : []));
  return entries.length > 0 ? `${path}?${new URLSearchParams(entries)}` : path;
}

export function createUrlState(signal: AbortSignal): UrlState {
  const path = location.hash.split("?")[0] || "#/";
  return {
    query: parseRoute(location.hash).query,
    replaceQuery(query) {
      const hash = formatUrl(path, query);
      // `hashchange`, which aborts `signal`, fires some time after the location has changed.
      const isOpen = !signal.aborted && (location.hash.split("?")[0] || "#/") === path;
      // Browsers limit the rate of `replaceState` calls.
      if (isOpen && hash !== location.hash) history.replaceState(history.state, "", hash);
    },
  };
}
