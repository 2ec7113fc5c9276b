// Functions that V8's log misnames, and the slow paths that its optimizers move out of line.
function forField() { return spin(); }
function forKey() { return spin(); }
function spin() { let sum = 0; for (let i = 0; i < 3e4; i++) sum ^= i; return sum; }

class Shape {
  sides = forField();
  [Symbol.toPrimitive]() { return forKey(); }
}
const measure = shape => +shape;

let kept;
function make(i) { return { pair: [i, i] }; }
function last(sum) { return sum + 1; }
function allocate() {
  for (let i = 0; i < 3000; i++) kept = make(i);
  return last(0);
}

const old = Array.from({ length: 1000 }, () => ({ young: null }));
function store(object, value) { object.young = value; }
function fill() {
  for (let i = 0; i < old.length; i++) store(old[i], { i });
  return last(0);
}

function repeat(microseconds, work) {
  for (const end = process.cpuUsage().user + microseconds; process.cpuUsage().user < end; ) work();
}
if (process.argv[2] === 'allocate') repeat(6e5, allocate);
else if (process.argv[2] === 'fill') gc(), gc(), repeat(4e5, fill);
else if (process.argv[2] === 'calls') repeat(1e6, () => { for (let i = 0; i < 1e4; i++) last(i); });
else repeat(2e5, () => measure(new Shape()));
