// Sends a file for a check, and shows its report and its downloads.

import { at, request, send } from "./api.js";
import { button, counted, fill, h, notice } from "./dom.js";

/** `wanted` gives the contract or the validation, at the time of each check. */
export function checker(wanted) {
  const place = h("div", { "aria-live": "polite" });

  async function check(file, threshold) {
    fill(place, notice("running", `Checking ${file.name}…`));
    try {
      const result = await send("POST", "checks", { query: { ...wanted(), filename: file.name, threshold }, body: file });
      const report = await (await request("GET", at`checks/${result.id}/report`)).text();
      const trouble = h("div");
      const download = (part, words) => button("button", `Download ${words}`, trouble, () => save(result.id, part, file.name));
      const onlyThreshold = result.problems.every((problem) => problem.kind === "threshold");
      fill(place,
        notice(threshold ? "warning" : result.status, `${file.name} ${threshold ? "split regardless of its threshold" : result.status}: ${counted(result.records.total, "record")}, ${result.records.invalid.toLocaleString("en")} invalid`),
        h("div.actions",
          result.published && download("clean", counted(result.records.valid, "clean record")),
          !result.published && onlyThreshold && button("button", "Let the valid records through", trouble, () => check(file, "0")),
          result.records.invalid > 0 && download("rejects", counted(result.records.invalid, "reject")),
          download("report", "the report")),
        trouble,
        h("iframe", { title: "Report", sandbox: "", srcdoc: report }));
    } catch (error) {
      fill(place, notice("error", error.message));
    }
  }

  const input = h("input", { type: "file" });
  input.onchange = () => {
    const [file] = input.files;
    input.value = "";
    if (file) check(file);
  };
  const zone = h("label.drop", input, h("strong", "Drop a file here, or choose one"), h("span", "CSV, JSON, Excel, Parquet, Avro or XML"));
  zone.ondragover = zone.ondragleave = zone.ondrop = (event) => {
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop" && event.dataTransfer.files.length) check(event.dataTransfer.files[0]);
  };
  return { zone, place, check };
}

async function save(id, part, original) {
  const response = await request("GET", at`checks/${id}/${part}`);
  const [, name] = response.headers.get("content-disposition").match(/"(.*)"/);
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: `${original.split(".")[0]}-${name}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
