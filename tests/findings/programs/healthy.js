// Ordinary work: objects of three shapes, a Map, sorting, JSON and a plain pattern.
const orders = Array.from({ length: 300 }, (_, id) => {
  const order = { id, customer: `c${id % 17}`, cents: (id * 7919) % 1000 };
  order[["book", "film", "song"][id % 3]] = 1;
  return order;
});

function totals() {
  const byCustomer = new Map();
  for (const order of orders) {
    if (/^c\d+$/.test(order.customer)) {
      byCustomer.set(order.customer, (byCustomer.get(order.customer) ?? 0) + order.cents);
    }
  }
  return JSON.stringify([...byCustomer.values()].sort((a, b) => a - b));
}

function checksum(text) {
  let sum = 0;
  for (let round = 0; round < 600; round++) {
    for (let i = 0; i < text.length; i++) sum = (sum * 31 + text.charCodeAt(i)) & 0xffff;
  }
  return sum;
}

let sum = 0;
while (process.cpuUsage().user < 1_000_000) {
  for (let i = 0; i < 20; i++) sum ^= checksum(totals());
}
