// The conventions that the examples of the OpenAPI document share with the page that displays them.

/** Run ids in example bodies, by the shell variable that replaces them in a curl command. */
export const EXAMPLE_RUN_IDS = {
  BASELINE_ID: "20260301-020000-0a1b2c3d",
  RUN_ID: "20260302-020000-4e5f6a7b",
};

/** The extension of a media type object that names a file to send instead of its example. */
export const EXAMPLE_FILE_KEY = "x-example-file";
