/** Canvases that are sharp on any screen, and follow their size and the theme. */

import type { RefObject } from "preact";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { cached } from "../data/recording";
import { ThemeContext } from "../state/theme";

export interface Size {
  width: number;
  height: number;
}

export interface Surface extends Size {
  context: CanvasRenderingContext2D;
  /** The value of a CSS variable. */
  css(name: string): string;
}

export function useSize<Target extends HTMLElement>(): [RefObject<Target | null>, Size] {
  const ref = useRef<Target>(null);
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const element = ref.current as Target;
    const measure = () => {
      const { clientWidth: width, clientHeight: height } = element;
      setSize((old) => (old.width === width && old.height === height ? old : { width, height }));
    };
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    measure();
    return () => observer.disconnect();
  }, []);
  return [ref, size];
}

export function useCanvas(size: Size, draw: (surface: Surface) => void, inputs: unknown[]) {
  const ref = useRef<HTMLCanvasElement>(null);
  const theme = useContext(ThemeContext);
  useLayoutEffect(() => {
    const canvas = ref.current;
    const context = canvas?.getContext("2d");
    if (!canvas || !context || !size.width) return;
    const [width, height] = [size.width, size.height].map((n) => Math.round(n * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height)
      Object.assign(canvas, { width, height });
    canvas.style.width = `${size.width}px`;
    canvas.style.height = `${size.height}px`;
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, size.width + 1, size.height + 1);
    const style = getComputedStyle(document.documentElement);
    const values = new Map<string, string>();
    const css = (name: string) => cached(values, name, () => style.getPropertyValue(`--${name}`));
    draw({ ...size, context, css });
  }, [size.width, size.height, devicePixelRatio, theme, ...inputs]);
  return ref;
}
