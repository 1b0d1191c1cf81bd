import { at, get } from "./api.js";
import { strip } from "./charts.js";
import { KINDS, badge, counted, empty, h, heading, section, subjectOf, table, when } from "./dom.js";

export const isFailing = ({ last }) => ["failed", "error"].includes(last.status);

export async function overview() {
  const { subjects, running, due } = await get("overview");
  const [failing, others] = [subjects.filter(isFailing), subjects.filter((subject) => !isFailing(subject))];
  const kind = ({ command }) => KINDS[command] ?? command;
  const alarm = ({ last, recent }) =>
    h("a.card.alarm", { class: last.status, href: `#/runs/${last.id}` },
      h("div.line", h("strong", last.name), badge(last.status)),
      h("p", last.summary?.slice(0, 200)),
      h("div.line.quiet", h("span", `${kind(last)} · `, when(last.started_at)), strip(recent)));
  const line = ({ last, recent }) => [
    h("a", { href: subjectOf(last) }, last.name), kind(last), badge(last.status), last.summary, strip(recent), h("a", { href: `#/runs/${last.id}` }, when(last.started_at)),
  ];
  const workflow = (name) => h("a", { href: at`#/workflows/${name}` }, name);
  const coming = [
    ...running.map((run) => [workflow(run.workflow), badge("running"), ["started ", when(run.started_at), ` by ${run.trigger}`]]),
    ...due.slice(0, 8).map((next) => [workflow(next.workflow), badge("scheduled"), when(next.at)]),
  ];
  const state = failing.length ? `${failing.length} of ${subjects.length} failing now` : `Nothing is failing, of ${counted(subjects.length, "job")}`;
  return [
    heading("Overview", subjects.length > 0 && state),
    !subjects.length && empty("No runs yet",
      "Every `rowgate check`, `diff`, `reconcile` and `run` on this store shows up here. To try one now, ",
      h("a", { href: "#/new/contracts" }, "write a contract"), " or ", h("a", { href: "#/new/validations" }, "make a validation"), "."),
    failing.length > 0 && section("Failing now", h("div.cards", failing.map(alarm))),
    coming.length > 0 && section("Running and due", table(["Workflow", "State", "When"], coming)),
    others.length > 0 && section(failing.length ? "The rest" : "All jobs", table(["Name", "Kind", "Status", "Result", "Recent", "Last run"], others.map(line))),
  ];
}
