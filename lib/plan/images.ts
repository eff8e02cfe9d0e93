// Which requests carry synthetic images, and how many.
import { PROTOCOLS } from "../protocols/registry.ts";
import type { Workload } from "../schema/manifest.ts";
import { DEFAULT_IMAGE_SIZE } from "../schema/workload_values.ts";
import { createInputError } from "../util/error.ts";
import type { PlannedRequest } from "./request_source.ts";

const MAX_REQUEST_IMAGE_BYTES = 256 * 2 ** 20;

/** What a token budget reserves for an image until the engine has counted one. */
export const IMAGE_TOKEN_ALLOWANCE = 8192;

type ImageSettings = Pick<Workload, "images" | "image_size">;

/** The images of the request's own prompt. `workload.images` overrides a trace's count. */
export function getImageCount({ images }: ImageSettings, request: PlannedRequest): number {
  return request.prompt.kind === "blocks" ? images ?? request.image_count ?? 0 : 0;
}

/** The approximate size of one image in a body: 2 bits per pixel, in base64. */
export function estimateImageBytes({ image_size = DEFAULT_IMAGE_SIZE }: ImageSettings): number {
  const [width, height] = image_size.split("x").map(Number);
  return Math.ceil(width * height / 3);
}

/** Throws unless each of `apis` accepts `count` images in one request. */
export function validateImageCount(
  count: number,
  { image_size = DEFAULT_IMAGE_SIZE }: ImageSettings,
  apis: Workload["api"][],
  location = "a request",
): void {
  if (count === 0) return;
  const api = apis.find((api) => !PROTOCOLS[api].acceptsImages);
  if (api) {
    throw createInputError("wrong_api", `${location} has images, which the ${api} API cannot take`)
      .withAdvice(
        { action: "set", field: "workload.api", value: "chat" },
        { action: "set", field: "workload.images", value: 0, purpose: "to send only the text" },
      );
  }
  if (count * estimateImageBytes({ image_size }) <= MAX_REQUEST_IMAGE_BYTES) return;
  const message = `${location} has ${count} images of ${image_size}, a body of more than 256 MiB`;
  throw createInputError("images_too_large", message).withAdvice(
    { action: "decrease", field: "workload.image_size" },
    { action: "decrease", field: "workload.images" },
  );
}
