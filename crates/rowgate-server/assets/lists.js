import { at, get } from "./api.js";
import { strip } from "./charts.js";
import { KINDS, badge, button, choice, empty, fill, h, heading, labelled, subjectOf, table, took, when } from "./dom.js";
import { NOUNS } from "./editor.js";

const PAGE = 50;

const COLUMNS = {
  contracts: { Fields: (own) => Object.keys(own.fields ?? {}).length, Description: (own) => typeof own.description === "string" && own.description },
  workflows: { Trigger: (own) => (own.trigger_type === "schedule" ? h("code", String(own.trigger_config?.cron_expression)) : String(own.trigger_type ?? "manual")) },
  validations: { Rule: (own) => String(own.rule_type ?? "custom"), Field: (own) => own.field ?? own.config?.field, Severity: (own) => badge(String(own.severity ?? "error")) },
  schemas: { Description: (own) => own.description },
  "code-blocks": { Language: (own) => own.language, Description: (own) => own.description },
};
const PURPOSES = {
  contracts: "A contract says what valid records are. `rowgate infer` drafts one from a file.",
  workflows: "A workflow joins checks, queries and code, and can run on a schedule.",
  validations: "A validation is one rule, for use by itself or as a gate in a workflow.",
  schemas: "A JSON Schema, for validations to refer to.",
  "code-blocks": "Python, bash or SQL, for use as a step in a workflow.",
};

async function lastRuns(command) {
  const { subjects } = await get("overview");
  return (name) => {
    const own = subjects.find(({ last }) => last.command === command && last.name === name);
    return own ? [badge(own.last.status), strip(own.recent), when(own.last.started_at)] : [h("span.quiet", "no runs"), "", ""];
  };
}

export async function documents(collection) {
  const command = { contracts: "check", validations: "check", workflows: "run" }[collection];
  const [all, last] = await Promise.all([get(collection), command && lastRuns(command)]);
  const [noun, columns] = [NOUNS[collection], COLUMNS[collection]];
  const line = ({ name, definition }) => [
    h("a", { href: at`#/${collection}/${name}` }, name), ...Object.values(columns).map((cell) => cell(definition ?? {})), ...(last?.(name) ?? []),
  ];
  return [
    heading(`${noun[0].toUpperCase()}${noun.slice(1)}s`, null, h("a.button.primary", { href: `#/new/${collection}` }, `New ${noun}`)),
    all.length ? table(["Name", ...Object.keys(columns), ...(command ? ["Status", "Recent", "Last run"] : [])], all.map(line)) : empty(`No ${noun}s yet`, PURPOSES[collection]),
  ];
}

export async function reconciliations() {
  const [all, last] = await Promise.all([get("reconciliations"), lastRuns("reconcile")]);
  const line = (own) => [h("a", { href: at`#/reconciliations/${own.code}` }, own.code), own.kind, h("code", own.left), h("code", own.right), ...last(own.code)];
  return [
    heading("Reconciliation", "Source against target"),
    all.length ? table(["Code", "Kind", "Left", "Right", "Status", "Recent", "Last run"], all.map(line)) : empty("No validations yet", "`rowgate apply FILE` stores them, with their connections and actions."),
  ];
}

/** The runs that match, a page at a time. `first` is the first page. */
export function runTable(first, filter) {
  const [place, trouble, runs] = [h("div"), h("div"), [...first]];
  const line = (run) => [
    h("a", { href: `#/runs/${run.id}` }, when(run.started_at)), badge(run.status),
    ...(filter.name ? [] : [h("a", { href: subjectOf(run) }, run.name)]), KINDS[run.command] ?? run.command, run.summary, took(run.seconds),
  ];
  const draw = () => fill(place, table(["Started", "Status", ...(filter.name ? [] : ["Name"]), "Kind", "Result", "Took"], runs.map(line)));
  const more = button("button", "Show older runs", trouble, async () => {
    const { runs: older } = await get("runs", { ...filter, before: runs.at(-1).id, limit: PAGE });
    runs.push(...older);
    more.hidden = older.length < PAGE;
    draw();
  });
  more.hidden = first.length < PAGE;
  return runs.length ? [draw(), h("div.actions", more), trouble] : empty("No runs", "They show up here once they have ended.");
}

export async function runs() {
  const place = h("div");
  const show = async () => {
    const filter = { status: status.value, command: command.value };
    fill(place, runTable((await get("runs", { ...filter, limit: PAGE })).runs, filter));
  };
  const status = choice({ "": "any", passed: "passed", failed: "failed", error: "error", pending: "pending", skipped: "skipped" }, "", { onchange: show });
  const command = choice({ "": "any", ...KINDS, diff: "diff", action: "action" }, "", { onchange: show });
  await show();
  return [heading("Runs", null, labelled("Status", status), labelled("Kind", command)), place];
}
