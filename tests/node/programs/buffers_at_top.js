// Only the script's own scope holds its buffers, and V8 has a collection due as the script ends.
const kept = [];
function remember() {
  kept.push(Buffer.alloc(1 << 20), new Array(20_000));
}
for (let turn = 0; turn < 20; turn++) remember();
globalThis.ballast = [1, 2].map(() => Buffer.allocUnsafeSlow(40 << 20));
