// The calibration server with TLS above its kernel timestamps. It takes the arguments of
// server_main.ts, and writes its certificate to the working directory. /stats also answers plain HTTP.
import { Buffer } from "node:buffer";
import { execFileSync } from "node:child_process";
import { Duplex } from "node:stream";
import { createSecureContext, TLSSocket } from "node:tls";
import { startCalibrationServer } from "../../lib/executor/calibration_server.ts";
import {
  listenWithEpoll,
  type ReadListener,
  type ServerSocket,
} from "../../lib/executor/loopback_listener.ts";
import { poller } from "../../lib/transports/epoll/poller.ts";
import { CERTIFICATE_FILE } from "./tool.ts";

const TLS_HANDSHAKE_BYTE = 0x16;
const OPENSSL_ARGS = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 " +
  "-subj /CN=perf -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE " +
  `-keyout key.pem -out ${CERTIFICATE_FILE}`;

execFileSync("openssl", OPENSSL_ARGS.split(" "), { stdio: "pipe" });
const [key, cert] = ["key.pem", CERTIFICATE_FILE].map((name) => Deno.readTextFileSync(name));
const secureContext = createSecureContext({ key, cert });

type AcceptListener = (socket: ServerSocket) => ReadListener;

function acceptTlsConnection(socket: ServerSocket, onAccept: AcceptListener): ReadListener {
  let arrivedAt = NaN, sentAt = NaN, isTimed = false;
  const ciphertext = new Duplex({
    read() {},
    write(bytes, _encoding, onWritten) {
      if (isTimed) sentAt = socket.writeTimed(bytes);
      else socket.write(bytes);
      onWritten();
    },
  });
  const tlsSocket = new TLSSocket(ciphertext, { isServer: true, secureContext });
  const writeBytes = (bytes: Uint8Array): void => {
    tlsSocket.write(bytes);
    // A write that is not encrypted synchronously needs the event loop.
    poller.endSlice();
  };
  const onRead = onAccept({
    ...socket,
    write: writeBytes,
    writeTimed(bytes) {
      [isTimed, sentAt] = [true, performance.now()];
      writeBytes(bytes);
      isTimed = false;
      return sentAt;
    },
  });
  tlsSocket.on("data", (bytes: Buffer) => onRead(bytes, arrivedAt)).on("error", socket.close);
  return (bytes, timeMs) => {
    arrivedAt = timeMs;
    ciphertext.push(Buffer.from(bytes));
    poller.endSlice();
  };
}

const [port, ttft_ms, itl_ms, seconds] = Deno.args.map(Number);
await startCalibrationServer({ ttft_ms, itl_ms }, {
  port,
  usesEpoll: true,
  listen: (port: number, onAccept: AcceptListener) =>
    listenWithEpoll(port, (socket) => {
      let onRead: ReadListener | undefined;
      return (bytes, arrivedAt) => {
        const isTls = bytes[0] === TLS_HANDSHAKE_BYTE;
        onRead ??= isTls ? acceptTlsConnection(socket, onAccept) : onAccept(socket);
        onRead(bytes, arrivedAt);
      };
    }),
});
setTimeout(() => Deno.exit(), seconds * 1000);
