import { Buffer } from "node:buffer";

export const WAV_HEADER_BYTES = 44;

/** A 440 Hz tone as a mono, 16-bit, 16 kHz WAV file. */
export function createWav(seconds: number) {
  const dataBytes = 2 * Math.round(16_000 * seconds);
  const file = Buffer.alloc(WAV_HEADER_BYTES + dataBytes);
  file.write("RIFF....WAVEfmt ");
  file.write("data", 36);
  // The format tag and channel count share a word, as do the block alignment and sample size.
  const words = { 4: 36 + dataBytes, 16: 16, 20: 0x1_0001, 24: 16_000, 28: 32_000, 32: 0x10_0002 };
  for (const [offset, value] of Object.entries({ ...words, 40: dataBytes })) {
    file.writeUInt32LE(value, Number(offset));
  }
  for (let index = 0; index < dataBytes / 2; index++) {
    const sample = 8000 * Math.sin(2 * Math.PI * 440 * index / 16_000);
    file.writeInt16LE(Math.round(sample), WAV_HEADER_BYTES + 2 * index);
  }
  return file;
}

export const createAudioRows = (...files) =>
  files.map((file) => ({ audio_base64: file.toString("base64") }));

/** Starts a server that records each request, and answers a POST with `createBody(post)`. */
export function startBodyServer(createBody) {
  const posts = [];
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    if (request.method !== "POST") return new Response(null, { status: 404 });
    const isForm = request.headers.get("content-type").startsWith("multipart/");
    const body = isForm ? Object.fromEntries(await request.formData()) : await request.json();
    const post = { path: new URL(request.url).pathname, body };
    posts.push(post);
    const reply = await createBody(post);
    return reply instanceof Uint8Array ? new Response(reply) : Response.json(reply);
  });
  const url = `http://127.0.0.1:${server.addr.port}`;
  return { url, posts, [Symbol.asyncDispose]: () => server.shutdown() };
}
