// The page of one contract, workflow or reconciliation: what can be done with it, and its history.

import { at, get, orNothing, send } from "./api.js";
import { charts } from "./charts.js";
import { checker } from "./checker.js";
import { KINDS, button, choice, go, h, heading, labelled, notice, section, when } from "./dom.js";
import { editor } from "./editor.js";
import { graph } from "./graph.js";
import { runTable } from "./lists.js";
import { outputs } from "./run.js";

export async function history(filter) {
  const { runs } = await get("runs", { ...filter, limit: 50 });
  return section("History", charts(runs), runTable(runs, filter));
}

const definition = (collection, stored) => stored && h("details", h("summary", "Definition"), editor(collection, stored));
const NOT_STORED = "It ran from a file. `rowgate apply` would store it, for use from here.";

export async function contract(name) {
  const [stored, past] = await Promise.all([get(at`contracts/${name}`).catch(orNothing), history({ name })]);
  const { zone, place } = checker(() => ({ contract: name }));
  const description = typeof stored?.definition?.description === "string" ? stored.definition.description : "Contract";
  return [heading(name, stored ? description : NOT_STORED), stored && [zone, place], definition("contracts", stored), past];
}

export async function workflow(name) {
  const path = at`workflows/${name}`;
  const [stored, outline, past] = await Promise.all([get(path).catch(orNothing), get(`${path}/outline`).catch(orNothing), history({ name, command: "run" })]);
  if (!stored) return [heading(name, NOT_STORED), past];
  const [trouble, input] = [h("div"), h("textarea", { rows: 2, placeholder: "{}", spellcheck: "false" })];
  const run = button("button.primary", "Run now", trouble, async () => {
    const result = await send("POST", `${path}/runs`, { body: input.value });
    outputs.set(result.run, result);
    go(`#/runs/${result.run}`);
  });
  const trigger = outline.schedule ? ["Runs at ", h("code", outline.schedule), ", next ", when(outline.next)] : outline.webhook ? "Runs on a webhook" : "Runs when it is asked to";
  return [
    heading(name, trigger, run),
    trouble,
    outline.problem && notice("error", outline.problem),
    outline.stages.length > 0 && graph(outline.stages),
    h("div.card", labelled("Input for “Run now”, as JSON", input)),
    outline.webhook && h("details", h("summary", "Webhook"), h("div.card", "POST JSON to ", h("code", location.origin + outline.webhook))),
    definition("workflows", stored),
    past,
  ];
}

export async function reconciliation(code) {
  const [all, past] = await Promise.all([get("reconciliations"), history({ name: code, command: "reconcile" })]);
  const [own, trouble] = [all.find((each) => each.code === code), h("div")];
  if (!own) return [heading(code, NOT_STORED), past];
  const [sides, act] = [choice({ both: "both sides", left: "left only", right: "right, against the last left" }, "both", { "aria-label": "Sides" }), h("input", { type: "checkbox" })];
  const run = button("button.primary", "Run now", trouble, async () => {
    const result = await send("POST", at`reconciliations/${code}/runs`, { query: { sides: sides.value, act: act.checked } });
    outputs.set(result.run, result.validations[0]);
    go(`#/runs/${result.run}`);
  });
  return [
    heading(code, [own.description ?? own.kind, ": ", h("code", own.left), " against ", h("code", own.right)], sides, h("label.inline", act, h("span", "with its actions")), run),
    trouble,
    past,
  ];
}

export async function other(command, name) {
  return [heading(name, KINDS[command] ?? command), await history({ command, name })];
}
