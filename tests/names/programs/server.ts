// Spends its time in functions that have no names, and starts a worker and two children.
import { fork } from "node:child_process";
import { Worker } from "node:worker_threads";

const { budget } = require(process.env.CLOCK!);
type Handler = (request: { rows: number[] }) => Promise<number>;

const routes = new Map<string, Handler>();
const app = { get: (path: string, handler: Handler) => routes.set(path, handler) };

export function dedupe<T>(rows: T[]): T[] {
  return rows.filter((row, at) => rows.indexOf(row) === at);
}

app.get("/tenant/:id", async (request): Promise<number> => {
  let kept = 0;
  for (const spent = budget(300); !spent(); ) kept += dedupe(request.rows).length;
  return kept;
});

for (const handler of routes.values()) handler({ rows: [...Array(3000).keys()] });
new Worker(process.env.JOB!);
fork(process.env.JOB!, ["--password=swordfish"]);
fork(process.env.JOB!, ["", "mailer"]);
