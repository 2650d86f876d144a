// A chosen file's first rows and columns, and the choices that are made on them.

import { Problem, callText } from "./api.js";
import { clearErrors } from "./elements.js";
import { bodyOf } from "./recipe.js";

const HEAD_BYTES = 1 << 20;

/** A browser will not read a file that was saved since it was chosen, and reports its upload as a network failure. */
export async function checkUnchanged(file) {
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Problem({ errors: [{ field: "file", message: "The file has changed or moved since you chose it. Choose it again." }] });
  });
}

/** The first lines of a large text file show its columns, which spares uploading it twice. */
export async function previewOf(file, recipe, how) {
  await checkUnchanged(file);
  const send = (content) => callText("POST", "console/columns", { ...how, body: bodyOf(recipe.reading(), content, file.name) });
  if (file.size <= HEAD_BYTES || !/\.(csv|tsv|txt|jsonl|ndjson)$/i.test(file.name)) return send(file);
  const head = new Uint8Array(await file.slice(0, HEAD_BYTES).arrayBuffer());
  // The cut may fall inside a quoted cell. Only the whole file can show that it is really at fault.
  const html = await send(file.slice(0, head.lastIndexOf(10) + 1)).catch(() => "");
  return html.includes('id="target"') ? html : send(file);
}

/** `readAgain` is called once another sheet or header row is picked. */
export function wirePreview(form, recipe, readAgain) {
  const sheet = form.querySelector("[data-sheet]");
  if (sheet) {
    recipe.set("sheet", sheet.value);
    sheet.onchange = () => {
      recipe.set("sheet", sheet.value);
      recipe.set("header_row", "");
      readAgain("[data-sheet]");
    };
  }
  for (const row of form.querySelectorAll("[data-header-row]")) {
    row.onchange = () => {
      recipe.set("header_row", row.value);
      readAgain("[data-header-row]:checked");
    };
  }
  if (form.querySelector("#target")) wireColumns(form, recipe);
}

function wireColumns(form, recipe) {
  const target = form.querySelector("#target");
  const rows = [...form.querySelectorAll("[data-column]")];
  const show = () => {
    for (const row of rows) {
      const [use, isTarget] = [row.querySelector("select"), row.dataset.column === recipe.target];
      use.value = recipe.uses.get(row.dataset.column) ?? "";
      [use.hidden, row.querySelector(".good").hidden] = [isTarget, !isTarget];
    }
  };
  if (!rows.some((row) => row.dataset.column === recipe.target)) recipe.target = "";
  target.value = recipe.target;
  target.onchange = () => {
    recipe.target = target.value;
    clearErrors(form);
    show();
  };
  for (const row of rows) row.onchange = (event) => recipe.uses.set(row.dataset.column, event.target.value);
  for (const button of form.querySelectorAll("[data-use-all]")) {
    button.onclick = () => {
      for (const column of rows.map((row) => row.dataset.column)) {
        if (button.dataset.useAll || recipe.uses.get(column) === "exclude") recipe.uses.set(column, button.dataset.useAll);
      }
      show();
    };
  }
  form.querySelector("[data-skip]").onclick = () => form.querySelector("[name=goal]:checked").focus();
  form.querySelector("[data-uses]").open = [...recipe.uses.values()].some(Boolean);
  show();
}
