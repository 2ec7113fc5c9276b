/** Bars, swatches and legends. */

import type { ComponentChildren } from "preact";
import { sum } from "../analysis/weights";
import { percent } from "./format";
import { cssColour, type Part } from "./palette";

export function Swatch({ colour }: { colour: string }) {
  return <i class="swatch" style={{ background: cssColour(colour) }} />;
}

export function Legend({ parts, children }: { parts: Part[]; children?: ComponentChildren }) {
  return (
    <div class="legend">
      {parts.map(({ label, colour }) => (
        <span key={label}>
          <Swatch colour={colour} />
          {label}
        </span>
      ))}
      {children}
    </div>
  );
}

export function withShares(parts: Part[]): Part[] {
  const whole = sum(parts.map((part) => part.weight));
  return parts.map((part) => ({ ...part, label: `${part.label} ${percent(part.weight, whole)}` }));
}

export function SplitBar({ parts }: { parts: Part[] }) {
  if (!parts.length) return null;
  const whole = sum(parts.map((part) => part.weight));
  const text = withShares(parts)
    .map((part) => part.label)
    .join(", ");
  return (
    <span class="split" role="img" aria-label={text} title={text}>
      {parts.map(({ label, colour, weight }) => (
        <i key={label} style={{ flexGrow: weight / whole, background: cssColour(colour) }} />
      ))}
    </span>
  );
}

/** A style that fills an element of class "meter" from the left. */
export const meter = (part: number, whole: number) => ({
  "--fill": `${Math.min((100 * part) / (whole || 1), 100)}%`,
});
