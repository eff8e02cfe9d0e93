import * as fc from "fast-check";
import { nkeys } from "@nats-io/transport-node";
import { readNatsAuth } from "../../lib/cli/network_environment.ts";
import { connectNats, parseServerUrls } from "../../lib/fleet/nats_connection.ts";
import { createWorkspace } from "../support/cli.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { readDirectoryText } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { startNats, startWorker } from "./support.ts";

const PASSWORD = "hunter2/@,#";

/** Generates a CA, and a certificate that it signs for the alternative `names`. */
async function createCertificates(workspace, names) {
  const runOpenssl = async (line) => {
    const args = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes ${line}`.split(" ");
    assert.ok(
      (await new Deno.Command("openssl", { args, cwd: workspace.directory }).output()).success,
    );
  };
  await runOpenssl("-keyout ca.key -out ca.pem -subj /CN=authority");
  await runOpenssl(
    "-keyout leaf.key -out leaf.pem -subj /CN=leaf -CA ca.pem -CAkey ca.key " +
      `-addext basicConstraints=CA:FALSE -addext subjectAltName=${names}`,
  );
  const [ca, cert, key] = ["ca.pem", "leaf.pem", "leaf.key"].map(workspace.path);
  return {
    env: { RUNBIND_NATS_CA: ca, RUNBIND_NATS_CERT: cert, RUNBIND_NATS_KEY: key },
    config: `tls { ca_file: "${ca}", cert_file: "${cert}", key_file: "${key}", verify: true }\n`,
  };
}

const connectAndClose = async (url, env = {}) =>
  (await connectNats(url, readNatsAuth(env), "test")).close();

test("a run over mutual TLS with a password never prints or stores the password", async () => {
  using workspace = createWorkspace();
  const { env, config } = await createCertificates(workspace, "IP:127.0.0.1");
  await using nats = await startNats({
    config: `${config}authorization { user: runbind, password: "${PASSWORD}" }`,
  });
  await using engine = await startMockEngine();
  await using worker = await startWorker(`tls://127.0.0.1:${nats.port}`, "w0", {
    env: { ...env, RUNBIND_NATS_USER: "runbind", RUNBIND_NATS_PASSWORD: PASSWORD },
  });
  const runBench = (password, env) =>
    workspace.run([
      ...["bench", "--url", engine.url, "--requests", 3, "--json"],
      ...["--nats", `tls://runbind:${password}@127.0.0.1:${nats.port}`],
    ], env);

  const [accepted, ...rejected] = await Promise.all([
    runBench(encodeURIComponent(PASSWORD), env),
    runBench("hunter2-wrong", env),
    runBench(PASSWORD, env),
    runBench(encodeURIComponent(PASSWORD), { ...env, RUNBIND_NATS_CA: "" }),
  ]);
  assert.equal(accepted.json.report?.results[0].requests.ok, 3, accepted.stderr);
  assert.deepEqual(rejected.map(({ json }) => json.error.code), [
    "nats_credentials",
    "invalid_flag",
    "nats_unreachable",
  ]);
  assert.match(rejected[2].stderr, /RUNBIND_NATS_CA/);
  const printed = [accepted, ...rejected].flatMap(({ stdout, stderr }) => [stdout, stderr]);
  assert.doesNotMatch(
    [...printed, worker.getOutput(), readDirectoryText(workspace.path("data"))].join(),
    /hunter2/,
  );
});

test("a certificate is accepted only for the host name in the URL", async () => {
  using workspace = createWorkspace();
  const { env, config } = await createCertificates(workspace, "DNS:localhost");
  await using nats = await startNats({ config });
  await connectAndClose(`tls://localhost:${nats.port}`, env);
  await assert.rejects(connectAndClose(`tls://127.0.0.1:${nats.port}`, env), {
    code: "nats_unreachable",
  });
});

test("a token works from the URL or the environment, and tls:// never falls back", async () => {
  await using nats = await startNats({ config: "authorization { token: hunter2 }" });
  await connectAndClose(`nats://hunter2@127.0.0.1:${nats.port}`);
  await connectAndClose(nats.url, { RUNBIND_NATS_TOKEN: "hunter2" });
  await assert.rejects(connectAndClose(nats.url), { code: "nats_credentials" });
  await assert.rejects(connectAndClose(`tls://hunter2@127.0.0.1:${nats.port}`), {
    code: "nats_unreachable",
  });
});

test("a credentials file works against a server in operator mode", async () => {
  const [operator, system, account, user] = ["Operator", "Account", "Account", "User"]
    .map((kind) => nkeys[`create${kind}`]());
  const encoder = new TextEncoder();
  const toBase64Url = (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true });
  const createJwt = (issuer, subject, nats) => {
    const claims = { iss: issuer.getPublicKey(), sub: subject.getPublicKey(), iat: 1 };
    const signed = [{ typ: "JWT", alg: "ed25519-nkey" }, {
      ...claims,
      nats: { ...nats, version: 2 },
    }]
      .map((part) => toBase64Url(encoder.encode(JSON.stringify(part)))).join(".");
    return `${signed}.${toBase64Url(issuer.sign(encoder.encode(signed)))}`;
  };
  const unlimited = { subs: -1, data: -1, payload: -1 };
  const formatAccount = (keyPair, storage) =>
    `${keyPair.getPublicKey()}: "${
      createJwt(operator, keyPair, {
        type: "account",
        limits: { ...unlimited, conn: -1, ...storage },
      })
    }"`;
  await using nats = await startNats({
    config: `
      operator: "${createJwt(operator, operator, { type: "operator" })}"
      system_account: ${system.getPublicKey()}
      resolver: MEMORY
      resolver_preload { ${formatAccount(system)}, ${
      formatAccount(account, { disk_storage: -1 })
    } }`,
  });
  using workspace = createWorkspace();
  const formatBlock = (name, text) =>
    `-----BEGIN ${name}-----\n${text}\n------END ${name}------\n\n`;
  workspace.write(
    "user.creds",
    formatBlock("NATS USER JWT", createJwt(account, user, { type: "user", ...unlimited })) +
      formatBlock("USER NKEY SEED", new TextDecoder().decode(user.getSeed())),
  );
  await connectAndClose(nats.url, { RUNBIND_NATS_CREDS: workspace.path("user.creds") });
  for (const path of ["", workspace.path(workspace.write("other", "not credentials"))]) {
    await assert.rejects(connectAndClose(nats.url, { RUNBIND_NATS_CREDS: path }), {
      code: "nats_credentials",
    });
  }
});

test("no password is parsed as a host name", async () => {
  const secret = fc.string({ unit: fc.constantFrom(..."ab1:/?#@,%\\ "), minLength: 1 });
  await fc.assert(
    fc.property(secret, (password) => {
      const [encoded] = parseServerUrls(`nats://user:${encodeURIComponent(password)}@queue:4222`);
      assert.equal(decodeURIComponent(encoded.password), password);
      let hosts;
      try {
        hosts = parseServerUrls(`nats://user:${password}@queue:4222`).map(({ host }) => host);
      } catch (error) {
        return assert.equal(error.code, "invalid_flag");
      }
      assert.deepEqual(hosts, ["queue:4222"]);
    }),
    { seed: 1, numRuns: 500 },
  );
});
