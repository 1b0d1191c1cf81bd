// Every page is built from these. They set text and never markup, so a value cannot become one.

import { at, number } from "./api.js";

const SVG = new Set(["svg", "g", "path", "rect", "circle", "line", "polyline", "text", "title"]);

/** `tag` may have classes, as in "div.card". A first argument that is a plain object gives attributes and listeners. */
export function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = SVG.has(name) ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries({ ...attributes, class: [...classes, attributes.class].join(" ").trim() || null })) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const count = (value) => value.toLocaleString("en");
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
// Cut and never rounded up, so that only all of something shows as 100%.
export const percent = (part, whole) => `${Math.floor((part * 10000) / (whole || 1) + 1e-9) / 100}%`;
export const badge = (status) => h("span.badge", { class: status }, status);
const withCode = (words) => (typeof words === "string" ? words.split("`").map((part, at) => (at % 2 ? h("code", part) : part)) : words);
export const notice = (tone, words) => h("div.notice", { class: tone, role: tone === "error" ? "alert" : "status" }, words);
export const empty = (title, ...words) => h("div.card.empty", h("strong", title), words.map(withCode));
export const section = (title, ...content) => [h("h2", title), content];
export const labelled = (words, control) => h("label", h("span", words), control);
export const facts = (pairs) => h("dl.facts", pairs.map(([name, value]) => h("div.card", h("dt", name), h("dd", value))));

export function took(value) {
  const seconds = number(value);
  if (seconds < 1) return `${Math.round(seconds * 1000) || "<1"}\u00a0ms`;
  return seconds < 120 ? `${seconds.toFixed(1)}\u00a0s` : `${Math.round(seconds / 60)}\u00a0min`;
}

export function when(moment) {
  const seconds = (new Date(moment) - Date.now()) / 1000;
  const [unit, size] = Object.entries({ day: 86400, hour: 3600, minute: 60 }).find(([, size]) => Math.abs(seconds) >= size) ?? [];
  const words = unit ? new Intl.RelativeTimeFormat("en").format(Math.trunc(seconds / size), unit) : seconds > 1 ? "within a minute" : "just now";
  return h("time", { datetime: moment, title: new Date(moment).toLocaleString() }, words);
}

export function heading(title, subtitle, ...actions) {
  return h("header", h("div", h("h1", title), subtitle && h("p.quiet", withCode(subtitle))), actions);
}

export function table(names, rows) {
  const body = rows.map((cells) => h("tr", cells.map((cell) => h("td", [cell]))));
  return h("div.card.scroll", h("table", h("thead", h("tr", names.map((name) => h("th", name)))), h("tbody", body)));
}

export function choice(options, chosen, attributes = {}) {
  const pairs = Array.isArray(options) ? options.map((value) => [value, value]) : Object.entries(options);
  return h("select", attributes, pairs.map(([value, words]) => h("option", { value, selected: value === chosen }, words)));
}

/** It shows in `place` why its work failed, and cannot be pressed twice. It stays enabled, to keep the focus. */
export function button(tag, words, place, work) {
  const element = h(tag, { type: "button" }, words);
  element.onclick = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    fill(place);
    await work().catch((error) => fill(place, notice("error", error.line > 1 ? `Line ${error.line}: ${error.message}` : error.message)));
    element.ariaBusy = null;
  };
  return element;
}

export function go(hash) {
  if (location.hash === hash) dispatchEvent(new Event("hashchange"));
  else location.hash = hash;
}

export const KINDS = { check: "contract", upload: "uploaded file", window: "stream", run: "workflow", reconcile: "reconciliation" };

export function subjectOf({ command, name }) {
  const place = { check: "contracts", upload: "contracts", run: "workflows", reconcile: "reconciliations" }[command];
  return place ? `#/${place}${at`/${name}`}` : at`#/history/${command}/${name}`;
}
