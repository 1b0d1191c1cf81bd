import { h, took } from "./dom.js";

const [WIDTH, HEIGHT, ACROSS, DOWN] = [150, 50, 44, 16];

/** `stages` come after those that they depend on, and have a status if they have run. */
export function graph(stages) {
  const [places, filled] = [new Map(), []];
  for (const { id, after } of stages) {
    const before = after.map((other) => places.get(other)).filter(Boolean);
    const column = Math.max(-1, ...before.map((place) => place.column)) + 1;
    let row = Math.min(...before.map((place) => place.row), before.length ? Infinity : 0);
    while (filled[column]?.has(row)) row += 1;
    (filled[column] ??= new Set()).add(row);
    places.set(id, { column, row, x: 2 + column * (WIDTH + ACROSS), y: 2 + row * (HEIGHT + DOWN) });
  }
  const edge = (stage, other) => {
    const [from, to] = [places.get(other), places.get(stage.id)];
    const [x, y, end, level] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - 2, to.y + HEIGHT / 2];
    // One that passes other columns runs between two rows, and not behind a stage.
    const lane = to.y + HEIGHT + DOWN / 2;
    const way = to.column - from.column > 1
      ? `C${x + 22} ${y} ${x + 14} ${lane} ${x + ACROSS} ${lane}H${end - ACROSS}C${end - 20} ${lane} ${end - 28} ${level} ${end} ${level}`
      : `C${x + 24} ${y} ${end - 24} ${level} ${end} ${level}`;
    return h("path", { class: stage.status === "skipped" ? "skipped" : "", d: `M${x} ${y}${way}m-6 -4l6 4l-6 4` });
  };
  const node = ({ id, label, component, status, seconds }) => {
    const [{ x, y }, name] = [places.get(id), label ?? id];
    const state = !status ? component : status === "skipped" ? status : `${status} · ${took(seconds)}`;
    return h("g", { class: status, transform: `translate(${x} ${y})` }, h("title", `${name} (${component})`),
      h("rect", { width: WIDTH, height: HEIGHT, rx: 9 }),
      h("text.name", { x: 12, y: 21 }, name.length > 16 ? `${name.slice(0, 15)}…` : name),
      h("text.state", { x: 12, y: 38 }, state));
  };
  const far = (axis) => Math.max(0, ...[...places.values()].map((place) => place[axis]));
  const size = { width: far("x") + WIDTH + 2, height: far("y") + HEIGHT + DOWN };
  return h("div.card.graph", { tabindex: 0 }, h("svg", { ...size, role: "img", "aria-label": `A graph of ${stages.length} stages` },
    stages.map((stage) => stage.after.map((other) => edge(stage, other))), stages.map(node)));
}
