// Lines, bands and dots on two linear axes.

import { h } from "./dom.js";

const MARGIN = { left: 68, right: 18, top: 14, bottom: 52 };

export const zip = (xs, ys) => xs.map((x, index) => [x, ys[index]]);
export const line = (label, colour, points) => ({ shape: "line", label, colour, points });
export const band = (label, colour, low, high) => ({ shape: "band", label, colour, points: [...low, ...[...high].reverse()] });
/** A point may have a third item, its tooltip, and a fourth, the page that it opens. */
export const dots = (label, colour, points) => ({ shape: "dot", label, colour, points });

/** `share` is how much of the page's width it will have; it is drawn at that size, so that text stays legible. */
export function chart({ title, x, y, share = 1, height = 380, fromZero = true }, ...marks) {
  marks = marks.flat(Infinity).filter((mark) => mark?.points.length);
  const pageWidth = document.querySelector("main").clientWidth;
  const width = Math.max(300, pageWidth * (pageWidth > 920 ? share : 1) - 76);
  const points = marks.flatMap((mark) => mark.points);
  const across = axis(points.map((p) => p[0]), MARGIN.left, width - MARGIN.right, 90);
  const up = axis([...points.map((p) => p[1]), ...(fromZero ? [0] : [])], height - MARGIN.bottom, MARGIN.top, 55);
  const [left, right, bottom, top] = [...across.span, ...up.span];
  const labelled = [...new Map(marks.filter((mark) => mark.label).map((mark) => [mark.label, mark])).values()];
  return h(
    "figure.chart",
    h(
      "svg",
      { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
      across.ticks.map((tick) => [
        h("line.grid", { x1: across.at(tick), x2: across.at(tick), y1: top, y2: bottom }),
        h("text", { x: across.at(tick), y: bottom + 22, "text-anchor": "middle" }, tick),
      ]),
      up.ticks.map((tick) => [
        h("line.grid", { x1: left, x2: right, y1: up.at(tick), y2: up.at(tick) }),
        h("text", { x: left - 8, y: up.at(tick) + 5, "text-anchor": "end" }, tick),
      ]),
      h("text", { x: (left + right) / 2, y: height - 6, "text-anchor": "middle" }, x),
      h("text", { transform: `translate(15 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, y),
      marks.map((mark) => draw(mark, mark.points.map(([a, b, ...rest]) => [across.at(a), up.at(b), ...rest]))),
    ),
    h("figcaption.legend", labelled.map((mark) => h("span", h("svg", { viewBox: "0 0 28 14" }, draw(mark, SWATCHES[mark.shape])), mark.label))),
  );
}

const SWATCHES = { line: [[0, 7], [28, 7]], band: [[0, 0], [28, 0], [28, 14], [0, 14]], dot: [[14, 7]] };

function draw({ shape, colour }, points) {
  if (shape !== "dot") return h(`path.${shape}.${colour}`, { d: `M${points.map(([a, b]) => `${a.toFixed(1)} ${b.toFixed(1)}`).join("L")}` });
  return points.map(([cx, cy, tip, href]) =>
    h(`circle.dot.${colour}`, { cx, cy, r: 6, onclick: href && (() => (location.hash = href)) }, tip && h("title", tip)),
  );
}

function axis(values, from, to, tickPx) {
  let [low, high] = values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
  if (high === low) high += 1;
  const rough = (high - low) / Math.max(2, Math.abs(to - from) / tickPx);
  const step = [1, 2, 5, 10].map((each) => each * 10 ** Math.floor(Math.log10(rough))).find((each) => each >= rough);
  [low, high] = [low - 0.015 * (high - low), high + 0.03 * (high - low)];
  const ticks = [];
  for (let n = Math.ceil(low / step); n * step <= high; n++) ticks.push(Number((n * step).toPrecision(12)));
  return { ticks, span: [from, to], at: (value) => from + ((value - low) / (high - low)) * (to - from) };
}
