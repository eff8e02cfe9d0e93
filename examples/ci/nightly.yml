# A GitHub Actions workflow that benchmarks an engine every night, and fails on a regression.
# Copy it to .github/workflows/, and set these in the repository's settings:
#   variables  ENGINE_URL, and RUNBIND_REPOSITORY (OWNER/NAME of your copy of runbind)
#   secrets    RUNBIND_SIGNING_KEY (from `runbind keygen --out FILE`), and RUNBIND_API_KEY if needed
# Then run it once manually, with `initialize` set.
name: Nightly benchmark

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      initialize:
        description: Create the store if the cache has none
        type: boolean
      accept:
        description: The id of a run to accept as the baseline first
        type: string

# Concurrent jobs would load the engine together, and each would save its own copy of the store.
concurrency: nightly-benchmark

permissions:
  contents: read

env:
  ENGINE_URL: ${{ vars.ENGINE_URL }}
  CONCURRENCY: 8
  REQUESTS: 200
  REPEATS: 3
  MAX_REGRESSION: 5
  RUNBIND_DATA: runbind-store

jobs:
  benchmark:
    # Use a machine near the engine: a shared runner's network adds noise to TTFT.
    runs-on: self-hosted
    env:
      RUNBIND_API_KEY: ${{ secrets.RUNBIND_API_KEY }}
      # With a configured key, the cached store contains no private key.
      RUNBIND_SIGNING_KEY: ${{ secrets.RUNBIND_SIGNING_KEY }}
    steps:
      - uses: actions/checkout@v7
        with:
          repository: ${{ vars.RUNBIND_REPOSITORY }}
      - uses: denoland/setup-deno@v2
      # setup-deno omits the install directory from PATH if the runner has already cached Deno.
      - run: deno task install && echo "$HOME/.deno/bin" >> "$GITHUB_PATH"

      # A cache is immutable, so each job saves a new one and restores the latest.
      - uses: actions/cache/restore@v6
        id: restore
        with:
          path: ${{ env.RUNBIND_DATA }}
          key: runbind-store-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: runbind-store-
          # An empty store would pass any run, and then supersede the store that has the baseline.
          fail-on-cache-miss: ${{ !inputs.initialize }}

      - name: Accept a run
        env:
          ACCEPTED_RUN: ${{ inputs.accept }}
        run: |
          if [ -n "$ACCEPTED_RUN" ]; then runbind runs edit "$ACCEPTED_RUN" --accept; fi

      - name: Benchmark and gate
        run: |
          runbind gate --url "engine=$ENGINE_URL" --input-tokens 512 --output-tokens 128 \
            --concurrency "$CONCURRENCY" --requests "$REQUESTS" --repeats "$REPEATS" \
            --name "nightly $GITHUB_RUN_NUMBER" --label suite=nightly \
            --baseline suite=nightly --max-regression "$MAX_REGRESSION" \
            --summary "$GITHUB_STEP_SUMMARY"

      - name: Show the trend, and prune old runs
        if: ${{ !cancelled() && steps.restore.outcome == 'success' }}
        run: |
          runbind runs trend --label suite=nightly --markdown >> "$GITHUB_STEP_SUMMARY"
          runbind runs prune --label suite=nightly --keep 90

      # The store is also saved after a failed gate, so that the run is in the trend.
      - uses: actions/cache/save@v6
        if: ${{ !cancelled() && steps.restore.outcome == 'success' }}
        with:
          path: ${{ env.RUNBIND_DATA }}
          key: runbind-store-${{ github.run_id }}-${{ github.run_attempt }}
