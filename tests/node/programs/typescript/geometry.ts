// Types and comments vanish in compilation, so no line here keeps its number.
export interface Point {
  x: number;
  y?: number;
}

type Total = number;

export function weigh(point: Point): Total {
  let total: Total = point.x; // check
  for (let i = 0; i < 2000; i++) total = (total * 31 + i) % 1009; // weigh
  return total;
}

export function scatter(seed: number): Total {
  let total: Total = seed;
  for (let i = 0; i < 2000; i++) total = (total * 17 + i) % 1013; // scatter
  return total;
}
