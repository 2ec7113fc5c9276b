"""Those of the flags in agents/native/v8_start.c that change how a log is read."""

LOG_DEOPTS = "--log-deopt"
# Without it, the logs are where the user has asked for them.
LOG_TO_JOURNAL = "--logfile=/tmp/././././v8.log"
NO_MAGLEV_INLINING = "--no-maglev-inlining"
NO_WASM_INLINING = "--no-wasm-inlining"
