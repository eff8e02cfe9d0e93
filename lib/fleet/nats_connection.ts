import { checkServerIdentity, type PeerCertificate } from "node:tls";
import { connect, credsAuthenticator } from "@nats-io/transport-node";
import type { ConnectionOptions, NatsConnection } from "@nats-io/transport-node";
import { jetstreamManager } from "@nats-io/jetstream";
import { createInputError, getErrorMessage, RunbindError } from "../util/error.ts";
import { encodeUtf8 } from "../util/hash.ts";
import { readSource } from "../util/source.ts";
import { readAllBytes } from "../util/read_all.ts";
import { getHostname } from "../transports/transport.ts";

/** Secret. A user name in the URL takes precedence over `user`, `password` and `token`. */
export interface NatsAuth {
  user?: string;
  password?: string;
  token?: string;
  credsPath?: string;
  caPath?: string;
  certPath?: string;
  keyPath?: string;
}

const CONNECT_TIMEOUT_MS = 5000;
const MAX_FILE_BYTES = 1024 * 1024;

/** `list` is one URL, or a cluster's separated by commas. The error never quotes a password. */
export function parseServerUrls(list: string): URL[] {
  const urls = list.split(",").map((entry) => entry.trim()).map((entry) =>
    URL.parse(/:\/\/|@/.test(list) ? entry : `nats://${entry}`)
  );
  // An unencoded `/`, `?` or `#` in a password would turn the rest of it into a host name or a path.
  const isValid = (url: URL | null): url is URL =>
    url !== null && /^(nats|tls):\/\/[^/?#]+\/?$/.test(url.href) &&
    !/%(?![0-9a-f]{2})/i.test(url.href);
  if (urls.every(isValid)) return urls;
  const message = "the NATS URL must be nats://HOST:PORT or tls://HOST:PORT, with any " +
    "USER:PASSWORD@ or TOKEN@ percent-encoded";
  throw createInputError("invalid_flag", message).withAdvice({
    action: "check",
    field: "fleet.url",
  });
}

async function readAuthFile(kind: string, path?: string): Promise<string | undefined> {
  if (!path) return undefined;
  const label = `the NATS ${kind} file`;
  const bytes = await readAllBytes(readSource({ path }, label), label, MAX_FILE_BYTES);
  return new TextDecoder().decode(bytes);
}

/** The NATS client ignores a URL's user name and scheme, so they are passed as options. */
async function createAuthOptions(urls: URL[], auth: NatsAuth): Promise<ConnectionOptions> {
  const [creds, ca, cert, key] = await Promise.all([
    readAuthFile("credentials", auth.credsPath),
    readAuthFile("CA certificate", auth.caPath),
    readAuthFile("client certificate", auth.certPath),
    readAuthFile("client key", auth.keyPath),
  ]);
  const { username = "", password = "" } = urls.find((url) => url.username) ?? {};
  const [user, pass] = username
    ? [username, password].map(decodeURIComponent)
    : [auth.user || auth.token, auth.password];
  // For an IP address, the client's default check compares the certificate with "localhost".
  const checkIdentity = (_hostname: string, certificate: PeerCertificate): Error | undefined => {
    const errors = urls.map((url) => checkServerIdentity(getHostname(url), certificate));
    return errors.includes(undefined) ? undefined : errors[0];
  };
  const needsTls = ca || cert || urls.some(({ protocol }) => protocol === "tls:");
  const tls = { ca, cert, key, checkServerIdentity: checkIdentity };
  return {
    ...(pass ? { user, pass } : user && { token: user }),
    ...(creds && { authenticator: credsAuthenticator(encodeUtf8(creds)) }),
    ...(needsTls && { tls }),
  };
}

function toConnectError(error: unknown, hosts: string): RunbindError {
  const cause = getErrorMessage(error);
  if (/authoriz|authentic|credentials|nkeys/i.test(cause)) {
    return createInputError("nats_credentials", `NATS at ${hosts} rejected the credentials`)
      .withAdvice({ action: "check", field: "fleet.credentials" });
  }
  const message = `cannot connect to NATS at ${hosts} (${cause})`;
  return new RunbindError("busy", "nats_unreachable", message).withAdvice(
    /certificate|issuer|tls/i.test(cause)
      ? { action: "check", field: "fleet.tls", purpose: "against the server's TLS settings" }
      : { action: "check", field: "fleet.url", purpose: "and that nats-server is running" },
  );
}

/** Wraps an error of the NATS client. A `RunbindError` is returned unchanged. */
export function toNatsError(error: unknown): RunbindError {
  return error instanceof RunbindError
    ? error
    : new RunbindError("busy", "nats_failed", `NATS failed: ${getErrorMessage(error)}`);
}

/** The first connection attempt is not retried. Once connected, the client reconnects indefinitely. */
export async function connectNats(
  urlList: string,
  auth: NatsAuth,
  name: string,
): Promise<NatsConnection> {
  const urls = parseServerUrls(urlList);
  const servers = urls.map(({ host }) => host);
  const nats = await connect({
    ...await createAuthOptions(urls, auth),
    servers,
    name,
    timeout: CONNECT_TIMEOUT_MS,
    maxReconnectAttempts: -1,
    reconnectTimeWait: 250,
    reconnectJitterTLS: 250,
    // A broken connection must be detected and replaced before the peer's heartbeat timeout.
    pingInterval: 2000,
  }).catch((error) => Promise.reject(toConnectError(error, servers.join(", "))));
  try {
    await jetstreamManager(nats);
    return nats;
  } catch (error) {
    await nats.close();
    const message = `NATS at ${servers.join(", ")} has no JetStream (${getErrorMessage(error)}); ` +
      "start nats-server with -js, and grant this user access to $JS.API.>";
    throw createInputError("no_jetstream", message);
  }
}
