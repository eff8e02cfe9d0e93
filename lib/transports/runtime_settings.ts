// The proxy variables and DENO_CERT configure Deno's own `fetch`. They are read here, and only here,
// so that the transports that use sockets follow the same settings.
import { isLoopback } from "../util/loopback.ts";

const LOOPBACK_HOSTS = ["localhost", "127.0.0.0/8", "::1"];

/** Without permission to read `name`, it counts as unset, and Deno does not prompt. */
function readVariable(name: string): string | undefined {
  const { state } = Deno.permissions.querySync({ name: "env", variable: name });
  return state === "granted" ? Deno.env.get(name) : undefined;
}

function readProxyVariable(prefix: string): string {
  const name = `${prefix}_proxy`;
  return readVariable(name.toUpperCase()) ?? readVariable(name) ?? "";
}

function hasProxy({ protocol }: URL): boolean {
  return Boolean(readProxyVariable(protocol.slice(0, -1)) || readProxyVariable("all"));
}

function isProxied(url: URL): boolean {
  if (isLoopback(url.hostname) || !hasProxy(url)) return false;
  return !readProxyVariable("no").split(",").map((entry) => entry.trim().replace(/^\./, ""))
    .some((entry) => entry === "*" || (entry && `.${url.hostname}`.endsWith(`.${entry}`)));
}

/** False if the runtime has no sockets, or if requests to `url` must use a proxy. */
export function canUseSockets(url: string): boolean {
  return typeof Deno.connect === "function" && !isProxied(new URL(url));
}

/** A client for one connection to `url`. HTTP/2 is off, because it multiplexes and queues streams. */
export function createHttpClient(url: URL): Deno.HttpClient {
  if (isLoopback(url.hostname) && hasProxy(url)) {
    // The client has no option to bypass a proxy; it reads NO_PROXY when it is created.
    const exemptHosts = readProxyVariable("no").split(",").filter(Boolean);
    const noProxy = [...new Set([...exemptHosts, ...LOOPBACK_HOSTS])].join();
    if (readVariable("NO_PROXY") !== noProxy) Deno.env.set("NO_PROXY", noProxy);
  }
  return Deno.createHttpClient({ poolMaxIdlePerHost: 1, http2: false });
}

/** The content of the file that DENO_CERT names. Throws if it is unset or unreadable. */
export function readRuntimeCertificates(): string {
  return Deno.readTextFileSync(readVariable("DENO_CERT") ?? "");
}
