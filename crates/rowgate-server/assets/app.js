// Shows the page that the address names.

import { empty, fill, h, notice } from "./dom.js";
import { NOUNS, editorPage } from "./editor.js";
import { documents, reconciliations, runs } from "./lists.js";
import { overview } from "./overview.js";
import { run } from "./run.js";
import { contract, other, reconciliation, workflow } from "./subject.js";
import { validation } from "./validation.js";

const OVERVIEW_REFRESH_MS = 15000;
const main = document.querySelector("main");

function page([place = "", name, more]) {
  const own = new Map(Object.entries({ contracts: contract, workflows: workflow, validations: validation, reconciliations: reconciliation, runs: run }));
  const isCollection = (word) => Object.hasOwn(NOUNS, word);
  if (place === "") return overview();
  if (place === "new" && isCollection(name)) return name === "validations" ? validation() : editorPage(name);
  if (place === "history" && more) return other(name, more);
  if (name) return own.get(place)?.(name) ?? (isCollection(place) && editorPage(place, name));
  if (isCollection(place)) return documents(place);
  return (place === "runs" && runs()) || (place === "reconciliations" && reconciliations());
}

let shown = 0;

async function show({ isRefresh } = {}) {
  const turn = ++shown;
  const steps = location.hash.slice(2).split("/");
  let content;
  try {
    content = (await page(steps.map(decodeURIComponent))) || empty("There is no such page", h("a", { href: "#/" }, "Go to the overview"));
  } catch (error) {
    content = notice("error", error.message);
  }
  if (turn !== shown) return;
  fill(main, content);
  document.title = `${main.querySelector("h1")?.textContent ?? "Trouble"} · Rowgate`;
  const place = `#/${steps[0] === "new" ? steps[1] : steps[0]}`;
  document.querySelectorAll("nav a").forEach((link) => (link.ariaCurrent = link.getAttribute("href") === place ? "page" : null));
  if (isRefresh) return;
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
}

addEventListener("hashchange", show);
// A file that misses its place would otherwise replace the page.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
setInterval(() => {
  // Drawing it again would take the focus from someone who is on a link.
  const isIdle = !document.hidden && !main.querySelector(":focus");
  if (location.hash.length <= 2 && isIdle) show({ isRefresh: true });
}, OVERVIEW_REFRESH_MS);
show();
