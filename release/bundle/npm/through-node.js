// Starts the bundle from Node: where there is no shell, or only Node can find the package.
"use strict";

const { spawn } = require("node:child_process");
const { signals } = require("node:os").constants;
const { version, optionalDependencies } = require("./package.json");

const RELAYED = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2"];
const CANNOT_START = 125;

function fail(message) {
  console.error(`truestack: ${message}`);
  process.exit(CANNOT_START);
}

function findLauncher() {
  const name = `truestack-${process.platform}-${process.arch}`;
  if (!(name in optionalDependencies)) {
    fail(`it runs on Linux, on x64 or arm64, and this is ${process.platform} on ${process.arch}`);
  }
  try {
    return require.resolve(`${name}/bin/truestack`);
  } catch {
    return fail(
      `the package ${name} ${version} is missing. It is an optional dependency, so install ` +
        "without --omit=optional, and do not copy node_modules from another kind of machine",
    );
  }
}

// A signal to the whole group reaches truestack twice so, and it takes the second for an echo.
for (const name of RELAYED) process.on(name, () => child.kill(name));
const child = spawn(findLauncher(), process.argv.slice(2), { stdio: "inherit" });
child.on("error", (error) => fail(`cannot start: ${error.message}`));
child.on("exit", (status, signal) => {
  process.exitCode = status ?? 128 + signals[signal];
  if (signal) {
    process.removeAllListeners(signal);
    process.kill(process.pid, signal);
  }
});
