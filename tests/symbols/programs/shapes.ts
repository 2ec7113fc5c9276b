// A comment at the end of a line names the function that starts on it.
interface Sized { size: number }
const seen: unknown[] = ["😀 takes two columns"];

export function declared(width: number): number { // declared
  return seen.push(width, "😀😀");
}
export async function awaited<T>(item: T) { // awaited
  return seen.push(item);
}
export function* generated(count: number) { // generated
  yield seen.push(count);
}
function usedOnce(count: number) { // usedOnce
  for (let step = 0; step < count; step++) if (seen.push(step) > 1e6) return step;
  return seen.push(count);
}
export const arrow = (first: number, second: number) => seen.push(first, second); // arrow
export const typed: (item: Sized) => number = (item) => seen.push(item.size); // typed
export const later = async (item: number) => seen.push(item); // later
export const expression = function (item: number) { return seen.push(item); }; // expression

export class Rectangle {
  constructor(readonly size: number) { // Rectangle
    seen.push(size);
  }
  area(scale: number) { return seen.push(this.size * scale); } // area
  static build() { return new Rectangle(seen.length); } // build
  #hidden(item: number) { return seen.push(item); } // #hidden
  reveal() { return this.#hidden(1) + this.#hidden(2); } // reveal
}

declared(1), declared(2), awaited(3), awaited(4), generated(5).next(), generated(6).next();
usedOnce(seen.length);
arrow(1, 2), arrow(3, 4), typed({ size: 1 }), typed({ size: 2 }), later(1), later(2);
expression(1), expression(2), Rectangle.build().area(2), Rectangle.build().reveal();
seen.slice(0, 2).forEach((item) => { seen.push(item); }); //
