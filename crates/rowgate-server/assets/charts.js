import { number } from "./api.js";
import { count, h, percent, took } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [480, 150, 58, 8, 128];

export function strip(statuses) {
  const label = `${statuses.filter((status) => status === "passed").length} of the last ${statuses.length} runs passed`;
  return h("span.strip", { role: "img", "aria-label": label, title: label }, statuses.map((status) => h("i", { class: status })));
}

export function meter(passed, judged, threshold) {
  const share = passed === judged ? 100 : Math.min(98, (100 * passed) / judged);
  return h("div.meter", { "aria-hidden": "true" }, h("i", { style: `width:${share}%` }), threshold !== undefined && h("b", { style: `left:${100 * number(threshold)}%` }));
}

/** `points` has a run and its value, the oldest first. */
function chart(title, points, spell, isLine) {
  if (!points.length) return null;
  const values = points.map(([, value]) => value);
  const high = isLine ? 1 : Math.max(...values) || 1;
  const low = isLine ? Math.min(0.99, Math.floor(Math.min(...values) * 100) / 100) : 0;
  const step = (WIDTH - LEFT) / Math.max(points.length, 12);
  const x = (index) => WIDTH - (points.length - index - 0.5) * step;
  const y = (value) => BOTTOM - ((value - low) / (high - low)) * (BOTTOM - TOP);
  const day = ([run]) => new Date(run.started_at).toLocaleDateString("en", { month: "short", day: "numeric" });
  const mark = ([run, value], index) => {
    const shape = isLine
      ? h("circle", { class: run.status, cx: x(index), cy: y(value), r: Math.min(3.5, step / 2) })
      : h("rect", { class: run.status, x: x(index) - step * 0.4, y: y(value) - 1, width: step * 0.8, height: BOTTOM - y(value) + 1, rx: 1 });
    shape.append(h("title", `${new Date(run.started_at).toLocaleString()}: ${spell(value)}, ${run.status}`));
    shape.onclick = () => (location.hash = `#/runs/${run.id}`);
    return shape;
  };
  const label = `${title} of ${points.length} runs, the last being ${spell(values.at(-1))}`;
  return h("figure.card", h("figcaption", title),
    h("svg.chart", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
      [low, high].map((value) => [
        h("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
        h("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, spell(value)),
      ]),
      isLine && h("polyline", { points: points.map(([, value], index) => `${x(index)},${y(value)}`).join(" ") }),
      points.map(mark),
      points.length > 3 && h("text", { x: x(0) - step / 2, y: HEIGHT - 4 }, day(points[0])),
      h("text", { x: WIDTH, y: HEIGHT - 4, "text-anchor": "end" }, day(points.at(-1)))));
}

/** The records that a run passed and saw, or a workflow's stages. */
function shares({ command, status, result }) {
  if (result?.records) return [result.records.valid, result.records.total];
  if (result?.rows) return [result.rows.matched, result.rows.matched + result.rows.changed + result.rows.missing + result.rows.extra];
  const stages = Object.values(result?.stages ?? {}).filter((stage) => stage.status !== "skipped");
  if (stages.length) return [stages.filter((stage) => stage.status === "passed").length, stages.length];
  return command === "reconcile" && ["passed", "failed"].includes(status) ? [Number(status === "passed"), 1] : [];
}

export function charts(runs) {
  const points = (value) => runs.toReversed().map((run) => [run, value(run)]).filter(([, found]) => Number.isFinite(found));
  const volume = points(({ result }) => number(result?.records?.total ?? result?.rows?.left ?? (result?.kind === "row_count" ? result.left_value ?? NaN : NaN)));
  return h("div.cards",
    chart(runs[0]?.command === "run" ? "Stages passed" : "Pass rate", points((run) => shares(run)[0] / shares(run)[1]), (share) => percent(share, 1), true),
    volume.length ? chart("Records", volume, count) : chart("Time taken", points((run) => number(run.seconds)), took));
}
