// Edits any stored definition as its text.

import { at, send } from "./api.js";
import { button, go, h, heading } from "./dom.js";

export const NOUNS = { contracts: "contract", workflows: "workflow", validations: "validation", schemas: "schema", "code-blocks": "code block" };

const DRAFTS = {
  contracts: "name: orders\nfields:\n  order_id: {type: int, required: true, unique: true}\n  price: {type: \"decimal(12,2)\", min: 0}\nthreshold: 0.99\n",
  workflows: "slug: nightly\ntrigger_type: manual\n# trigger_type: schedule\n# trigger_config: {cron_expression: \"0 3 * * *\", timezone: Europe/Paris}\nstages:\n  - id: greet\n    component: logger\n    config: {message: hello}\n",
  schemas: "slug: person\nschema:\n  type: object\n  required: [name]\n",
  "code-blocks": "slug: count\nlanguage: python\ncode: |\n  def main(records):\n      return len(records)\n",
};

/** The buttons that save and delete. With no `stored` document, saving makes one. */
export function saving(collection, stored, text) {
  const [trouble, path] = [h("div"), stored ? at`${collection}/${stored.name}` : collection];
  const save = button("button.primary", "Save", trouble, async () => {
    const saved = await send(stored ? "PUT" : "POST", path, { body: text() }).catch((error) => {
      // A form has no lines to point at.
      throw collection === "validations" ? new Error(error.message) : error;
    });
    go(["contracts", "workflows"].includes(collection) ? at`#/${collection}/${saved.name}` : `#/${collection}`);
  });
  const remove = stored && button("button.danger", "Delete", trouble, async () => {
    if (!confirm(`Delete the ${NOUNS[collection]} ${stored.name}? Its past runs stay.`)) return;
    await send("DELETE", path);
    go(`#/${collection}`);
  });
  return [h("div.actions", save, remove), trouble];
}

export function editor(collection, stored) {
  const isOneLine = stored?.definition && !stored.text.trim().includes("\n") && stored.text.startsWith("{");
  const text = isOneLine ? JSON.stringify(stored.definition, null, 2) : (stored?.text ?? DRAFTS[collection]);
  const rows = Math.min(32, text.split("\n").length + 3);
  const area = h("textarea", { rows, spellcheck: "false", "aria-label": `The ${NOUNS[collection]}, in YAML or JSON` }, text);
  return [area, saving(collection, stored, () => area.value)];
}

export async function editorPage(collection, name) {
  const stored = name === undefined ? undefined : await send("GET", at`${collection}/${name}`);
  return [heading(name ?? `New ${NOUNS[collection]}`, "In YAML or JSON. It is checked before it is stored."), editor(collection, stored)];
}
