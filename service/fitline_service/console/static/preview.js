// A chosen file's first rows and columns, and the choices that are made on them.

import { Problem, callText } from "./api.js";
import { bodyOf, names } from "./recipe.js";

const HEAD_BYTES = 1 << 20;

/** A browser will not read a file that was saved since it was chosen, and reports its upload as a network failure. */
export async function checkUnchanged(file) {
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Problem({ errors: [{ field: "file", message: "The file has changed or moved since you chose it. Choose it again." }] });
  });
}

/** The first lines of a large text file show its columns, which spares uploading it twice. */
export async function previewOf(file, reading, how) {
  await checkUnchanged(file);
  const send = (content) => callText("POST", "console/columns", { ...how, body: bodyOf(reading, content, file.name) });
  if (file.size <= HEAD_BYTES || !/\.(csv|tsv|txt|jsonl|ndjson)$/i.test(file.name)) return send(file);
  const head = new Uint8Array(await file.slice(0, HEAD_BYTES).arrayBuffer());
  // The cut may fall inside a quoted cell. Only the whole file can show that it is really at fault.
  const html = await send(file.slice(0, head.lastIndexOf(10) + 1)).catch(() => "");
  return html.includes("data-uses") ? html : send(file);
}

/** `readAgain` is called once another sheet or header row is picked. */
export function wirePreview(form, recipe, readAgain) {
  const sheet = form.querySelector("[data-sheet]");
  if (sheet) {
    form.elements.sheet.value = sheet.value;
    sheet.onchange = () => {
      [form.elements.sheet.value, form.elements.header_row.value] = [sheet.value, ""];
      readAgain("[data-sheet]");
    };
  }
  for (const row of form.querySelectorAll("[data-header-row]")) {
    row.onchange = () => {
      form.elements.header_row.value = row.value;
      readAgain("[data-header-row]:checked");
    };
  }
  const rows = [...form.querySelectorAll("[data-column]")].map((row) => [JSON.parse(row.dataset.column), row]);
  if (!rows.length) return;
  recipe.meet(new Map(rows.map(([column]) => [column.name, column])));
  for (const [{ name }, row] of rows) row.onchange = (event) => recipe.uses.set(name, event.target.value);
  for (const button of form.querySelectorAll("[data-use-all]")) {
    button.onclick = () => {
      const use = button.dataset.useAll;
      for (const [{ name }] of rows) if (use === "exclude" || recipe.useOf(name) === "exclude") recipe.uses.set(name, use);
      showColumns(form, recipe);
    };
  }
  form.querySelector("[data-skip]").onclick = () => form.elements.loss.focus();
  form.querySelector("[data-uses]").open = rows.some(([{ name }]) => recipe.useOf(name) === "exclude" && !recipe.roleOf(name));
}

/** Shows what becomes of each column, and says which of those to use are not there. */
export function showColumns(form, recipe) {
  recipe.show();
  const table = form.querySelector("[data-uses]");
  if (!table) return;
  table.hidden = Boolean(recipe.valueOf("sum_by"));
  for (const row of table.querySelectorAll("[data-column]")) {
    const { name } = JSON.parse(row.dataset.column);
    const role = recipe.roleOf(name);
    Object.assign(row.querySelector("select"), { value: recipe.useOf(name), hidden: Boolean(role) });
    Object.assign(row.querySelector(".good"), { textContent: role ?? "", hidden: !role });
  }
  const [lacking, notice] = [recipe.lacking(), form.querySelector("[data-lacking]")];
  notice.hidden = !lacking.length || table.hidden;
  notice.replaceChildren("This table has no ", ...names(lacking), `. The new version will do without ${lacking[1] ? "them" : "it"}.`);
}
