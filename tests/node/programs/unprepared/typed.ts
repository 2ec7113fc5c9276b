// Types and comments vanish in compilation, so no line here keeps its number.
interface Stage {
  hold(name: string): number;
  pause(): void;
  finish(): void;
}

const stage: Stage = require(process.argv[2]);

function weigh(name: string): number {
  return stage.hold(name) + 1; // weigh
}

function measure(name: string): number {
  return weigh(name) * 2; // measure
}

stage.pause();
globalThis.results = [measure(''), measure('typed'), weigh('')];
stage.finish();
