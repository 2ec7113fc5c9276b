// Gives a profile inlining, several tiers, a deopt, garbage and a second thread.
function price(item) {
  return item.cents * item.count;
}
function total(items) {
  let sum = 0;
  for (const item of items) sum += price(item);
  return sum;
}
const plain = Array.from({ length: 500 }, (_, n) => ({ cents: n, count: 2 }));
const gifts = plain.map((item) => ({ wrapped: true, ...item }));
let sum = 0;
for (let round = 0; round < 40000; round++) sum += total(round < 20000 ? plain : gifts);
for (let round = 0; round < 100; round++) sum += JSON.parse(JSON.stringify(plain)).length;
console.log(sum);
