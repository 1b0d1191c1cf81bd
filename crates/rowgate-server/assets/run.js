// The report of one run, from the counts that the store keeps.

import { at, get } from "./api.js";
import { meter } from "./charts.js";
import { KINDS, badge, count, facts, h, heading, notice, percent, section, subjectOf, table, took, when } from "./dom.js";
import { graph } from "./graph.js";

/** What the runs that were started from this page gave, which the store does not keep. */
export const outputs = new Map();

const spelt = (value) => (value === undefined || value === null ? h("span.quiet", "none") : typeof value === "string" ? value : JSON.stringify(value));

function check({ records, rules, threshold, unknown_fields: unknown, drift, problems }) {
  const order = (rule) => [!rule.failed, ["error", "warning", "info"].indexOf(rule.severity)].join();
  const line = (rule) => {
    const judged = rule.passed + rule.failed;
    const needed = rule.threshold ?? (rule.severity === "error" && !rule.measured ? threshold : undefined);
    return [
      rule.name, badge(rule.failed ? rule.severity : judged ? "passed" : "skipped"), rule.measured ?? (judged > 0 && meter(rule.passed, judged, needed)),
      judged > 0 && !rule.measured && percent(rule.passed, judged), count(rule.failed), count(rule.skipped),
    ];
  };
  const causes = { empty: "There was nothing to check.", input: "The input as a whole was wrong: it lacked a column, say.", output: "The output could not hold the clean records." };
  const names = (words, list) => list?.length > 0 && notice("info", `${words}: ${list.join(", ")}`);
  return [
    problems.filter((kind) => causes[kind]).map((kind) => notice("failed", causes[kind])),
    facts([["Records", count(records.total)], ["Invalid", count(records.invalid)], ["Valid", percent(records.valid, records.total)], ["Needed", percent(Number(threshold.rawJSON ?? threshold), 1)]]),
    names("Appeared since the run before", drift?.appeared), names("Vanished since the run before", drift?.vanished), names("Not in the contract", Object.keys(unknown ?? {})),
    section("Rules", table(["Rule", "Outcome", "Against its threshold", "Passed", "Failed", "Skipped"], rules.toSorted((a, b) => order(a).localeCompare(order(b)) || b.failed - a.failed).map(line))),
  ];
}

function diff({ rows, columns }) {
  const changed = Object.entries(columns ?? {});
  return [
    facts(["left", "right", "matched", "changed", "missing", "extra"].map((key) => [key[0].toUpperCase() + key.slice(1), count(rows[key])])),
    changed.length > 0 && section("Columns that differ", table(["Column", "Rows"], changed.map(([name, rows]) => [name, count(rows)]))),
  ];
}

/** Each single value, under the keys that lead to it. A group goes by its key, since one side may lack it. */
function leaves(value, groupBy, path = []) {
  if (value === null || typeof value !== "object" || JSON.isRawJSON?.(value)) return [[path.join(" · ") || "rows", value]];
  const nameOf = (group) => groupBy.map((key) => `${key} = ${JSON.stringify(group[key])}`).join(", ");
  if (Array.isArray(value) && groupBy.length) return value.flatMap((group) => leaves(group, groupBy, [nameOf(group)]));
  return Object.entries(value).filter(([key]) => !groupBy.includes(key)).flatMap(([key, inner]) => leaves(inner, [], [...path, key]));
}

function reconcile({ left_value, right_value, variables, side, kind, group_by = [] }) {
  const [left, right] = [left_value, right_value].map((value) => new Map(value === null ? [] : leaves(value, group_by)));
  const differs = (key) => side !== "left" && JSON.stringify(left.get(key)) !== JSON.stringify(right.get(key));
  const keys = [...new Set([...left.keys(), ...right.keys()])].sort((a, b) => differs(b) - differs(a));
  const line = (key) => [key, spelt(left.get(key)), spelt(right.get(key)), differs(key) && h("span.badge.warning", "differs")];
  return [
    facts([["Kind", kind], ["Measured", side], ...Object.entries(variables ?? {})]),
    keys.length > 0 && section("Both sides", table(["Measure", "Left", "Right", ""], keys.slice(0, 500).map(line))),
  ];
}

function workflow({ stages }, fresh) {
  const all = Object.entries(stages).map(([id, stage]) => ({ id, ...stage }));
  const words = ({ id, message }) => [message, fresh?.stages[id].errors?.slice(0, 10).map((error) => h("div.quiet", error))];
  const line = (stage) => [stage.id, stage.component, badge(stage.status), stage.status !== "skipped" && took(stage.seconds), words(stage)];
  return [
    graph(all),
    section("Stages", table(["Stage", "Component", "Status", "Took", "Result"], all.map(line))),
    fresh?.status === "passed" && section("Output", h("div.card", h("pre", { tabindex: 0 }, JSON.stringify(fresh.output, null, 2).slice(0, 100000)))),
  ];
}

export async function run(id) {
  const own = await get(at`runs/${id}`);
  const result = own.result ?? {};
  const actions = result.actions ?? own.actions;
  return [
    heading(h("a", { href: subjectOf(own) }, own.name), [`Run ${own.id} of this ${KINDS[own.command] ?? own.command}, `, when(own.started_at), `, in ${took(own.seconds)}`]),
    notice(own.status, [h("strong", own.status.toUpperCase()), `  ${own.summary ?? ""}`]),
    result.rules && check(result),
    result.rows && diff(result),
    result.side && reconcile(result),
    result.stages && workflow(result, outputs.get(own.id)),
    (actions.length > 0 || result.side) && section("Actions taken", actions.length
      ? table(["Action", "Kind", "Status", "Took", "Result"], actions.map((one) => [one.code, one.kind, badge(one.status), took(one.seconds), one.message]))
      : h("p.quiet", "None followed this run.")),
  ];
}
