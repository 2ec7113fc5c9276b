import { setTimeout as sleep } from "node:timers/promises";

async function inner() {
  await sleep(200); // inner
}

await inner(); // outer
