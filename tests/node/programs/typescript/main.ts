import { scatter, weigh, type Point } from './geometry';

interface Survey {
  points: Point[];
}

function measure({ points }: Survey): number {
  let sum = 0;
  for (const point of points) {
    sum += weigh(point); // calls weigh
    sum += scatter(sum & 7); // calls scatter
  }
  return sum;
}

const survey: Survey = { points: [{ x: 1 }, { x: 2 }] };
let result = 0;
for (const start = process.cpuUsage(); process.cpuUsage(start).user < 3e5; ) {
  for (let round = 0; round < 100; round++) result += measure(survey);
}
console.log(result + measure({ points: [{ y: 0, x: 3 }] }));
