import { PROTOCOLS } from "../protocols/registry.ts";
import type { Workload } from "../schema/manifest.ts";
import type { TraceRow } from "../schema/trace_row.ts";
import { addRecordLocation } from "../traces/detect_format.ts";
import { createInputError } from "../util/error.ts";
import { validateImageCount } from "./images.ts";

const MAX_OMITTED_FIELDS = 64;

/** Checks that trace rows can be sent through `apis`, and collects the fields that they omit. */
export class RowCompatibility {
  readonly omittedFields: Set<string> = new Set();

  constructor(readonly workload: Workload, readonly apis: Workload["api"][]) {}

  validateRow({ prompt, extra, line, image_count = 0 }: TraceRow): void {
    const { workload, apis, omittedFields } = this;
    const imageCount = workload.images ?? image_count;
    if (imageCount > 0) {
      const location = `the trace, line ${line + 1}`;
      if (prompt.kind !== "lengths") {
        const message = `${location} has a recorded prompt, to which no image can be added`;
        throw createInputError("images_need_lengths", message)
          .withAdvice({ action: "remove", field: "workload.images" });
      }
      validateImageCount(imageCount, workload, apis, location);
    }
    for (const api of apis) {
      const { findOmittedFields } = PROTOCOLS[api];
      if (!findOmittedFields) continue;
      const body = prompt.kind === "chat"
        ? prompt.fields
        : prompt.kind === "payload" && prompt.body;
      try {
        findOmittedFields({ ...body, ...extra }, (name) => {
          if (omittedFields.size >= MAX_OMITTED_FIELDS) return;
          omittedFields.add(`${name} (not in the ${api} API)`);
        });
      } catch (error) {
        throw addRecordLocation(error, "line", line);
      }
    }
  }
}
