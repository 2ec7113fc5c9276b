// A known call graph, in nothing but the language: main > round > (sums > leaf | parses > JSON.parse).
function leaf(count) {
  let sum = 0;
  for (let i = 0; i < count; i++) sum = (sum * 31 + Math.sqrt(i)) % 1009;
  return sum;
}

function sums() {
  return leaf(5000) + 1;
}

const TEXT = JSON.stringify(Array.from({ length: 1500 }, (_, id) => ({ id, name: `item ${id}` })));

function parses() {
  return JSON.parse(TEXT).length + 1;
}

function round() {
  return sums() + parses();
}

// A page has no CPU clock. A round that lost the CPU counts for little, which comes to the same.
function main(millis) {
  let sum = 0;
  for (let last = performance.now(); millis > 0; ) {
    sum += round();
    const now = performance.now();
    millis -= Math.min(now - last, 1);
    last = now;
  }
  return sum;
}

const result = main(globalThis.location?.hash === '#brief' ? 300 : 1200) > 0 ? 'survived' : 'failed';
if (globalThis.document) document.title = result;
else console.log(result);
