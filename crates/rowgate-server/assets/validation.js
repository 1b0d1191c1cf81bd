// The form for one validation, which can be tried before it is saved.

import { at, get } from "./api.js";
import { checker } from "./checker.js";
import { button, choice, h, heading, labelled, section } from "./dom.js";
import { saving } from "./editor.js";
import { history } from "./subject.js";

const RULES = { not_null: "Not null", unique: "Unique", range: "Range", pattern: "Pattern", schema_validation: "Schema", custom: "Custom (Python)" };

export async function validation(name) {
  const [stored, schemas] = await Promise.all([name === undefined ? undefined : get(at`validations/${name}`), get("schemas")]);
  const before = stored ? { rule_type: "custom", ...stored.definition } : { rule_type: "not_null" };
  const config = before.config ?? {};
  const text = (value, placeholder) => h("input", { value: value?.rawJSON ?? value ?? "", placeholder, autocomplete: "off" });
  const known = Object.fromEntries(schemas.map((schema) => [schema.id === config.schema_ref ? schema.id : schema.name, schema.name]));
  // Each has its label, its control, and for a key of `config` the rule types that take it.
  const inputs = {
    name: ["Name", text(before.name, "Email is there")],
    slug: ["Slug", text(before.slug, "email-is-there")],
    rule_type: ["Rule type", choice(RULES, before.rule_type)],
    field: ["Field", text(before.field ?? config.field, "email")],
    min: ["Least", text(config.min), ["range"]],
    max: ["Greatest", text(config.max), ["range"]],
    inclusive: ["The ends", choice({ "": "pass", false: "fail" }, config.inclusive === false ? "false" : ""), ["range"]],
    pattern: ["Pattern", text(config.pattern, "^[A-Z]{2}$"), ["pattern"]],
    scope: ["Unique within (fields)", text([config.scope ?? []].flat().filter((one) => one !== "dataset").join(", "), "the whole data set"), ["unique"]],
    schema_ref: ["Schema", choice({ ...(config.schema_ref && { [config.schema_ref]: config.schema_ref }), ...known }, config.schema_ref), ["schema_validation"]],
    validator_ref: ["Function", text(before.validator_ref, "module.function")],
    severity: ["Severity", choice(["error", "warning", "info"], before.severity)],
    threshold: ["Threshold", text(before.threshold, "100%")],
    message: ["Message", text(config.message, "the usual reason"), Object.keys(RULES).slice(0, -1)],
  };
  const value = (key) => (key === "pattern" ? inputs[key][1].value : inputs[key][1].value.trim());
  const labels = Object.entries(inputs).map(([key, [words, control]]) => [key, labelled(words, control)]);
  const applies = (key) => (key === "validator_ref" ? value("rule_type") === "custom" : (inputs[key][2]?.includes(value("rule_type")) ?? true));
  const adjust = () => labels.forEach(([key, label]) => (label.hidden = !applies(key)));
  const slugOf = (words) => words.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-").replace(/^-|-$/g, "");
  inputs.rule_type[1].onchange = adjust;
  inputs.name[1].oninput = () => (inputs.slug[1].placeholder = slugOf(value("name")));
  adjust();

  // What the form does not show, such as examples or a function's own config, stays as it was.
  function definition() {
    const made = { ...before, config: value("rule_type") === before.rule_type ? { ...config, field: undefined } : {} };
    for (const key of Object.keys(inputs).filter(applies)) (inputs[key][2] ? made.config : made)[key] = value(key) || undefined;
    made.slug ??= slugOf(value("name") || `${value("field")} ${value("rule_type")}`);
    if (made.config.scope) made.config.scope = made.config.scope.split(",").map((one) => one.trim());
    if (made.config.inclusive) made.config.inclusive = false;
    return JSON.stringify(made, null, 2);
  }

  const { zone, place, check } = checker(() => ({ validation: definition() }));
  const pasted = h("textarea", { rows: 4, spellcheck: "false", placeholder: '{"email": "ada@example.com"}\n{"email": null}' });
  const format = () => (/^\s*[[{]/.test(pasted.value) ? "json" : "csv");
  return [
    heading(stored?.name ?? "New validation", "One rule, for use by itself or as a gate in a workflow"),
    h("div.card", h("div.fields", labels.map(([, label]) => label)), saving("validations", stored, definition)),
    section("Try it",
      h("div.cards", h("div", labelled("Records, as JSON or CSV", pasted), h("div.actions", button("button", "Try", place, () => check(new File([pasted.value], `pasted.${format()}`))))), zone),
      place),
    stored && (await history({ name: stored.name })),
  ];
}
