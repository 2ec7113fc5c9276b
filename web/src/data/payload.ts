/** Reads the data inside the page, which views/html/payload.py wrote. */

import type { Report } from "./document";

interface Packed {
  at: number;
  length: number;
  width: number;
  base: number;
}

export type Column = Int32Array | Float64Array;

export async function readPayload(base64: string): Promise<Report> {
  const binary = atob(base64);
  const compressed = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) compressed[i] = binary.charCodeAt(i);
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(stream).arrayBuffer();

  const textSize = new DataView(buffer).getUint32(0, true);
  const planes = new Uint8Array(buffer, 4 + textSize);
  const text = new TextDecoder().decode(new Uint8Array(buffer, 4, textSize));
  return JSON.parse(text, (_, value) =>
    value?.base === undefined ? value : unpack(planes, value),
  );
}

function unpack(planes: Uint8Array, { at, length, width, base }: Packed): Column {
  const small = width < 4 && Math.abs(base) < 2 ** 30;
  const values = small ? new Int32Array(length) : new Float64Array(length);
  if (base) values.fill(base);
  for (let byte = 0; byte < width; byte++) {
    const plane = planes.subarray(at + byte * length);
    const scale = 256 ** byte;
    for (let i = 0; i < length; i++) values[i] += plane[i] * scale;
  }
  return values;
}

/** Turns the steps between values back into the values. */
export function runningSum(steps: Column): Float64Array {
  const values = new Float64Array(steps.length);
  for (let i = 0, sum = 0; i < steps.length; i++) {
    sum += steps[i];
    values[i] = sum;
  }
  return values;
}
