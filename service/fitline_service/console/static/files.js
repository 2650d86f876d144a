// Files that are sent to a model: rows to predict, and true values.

import { beAdmin } from "./account.js";
import { call, callJson } from "./api.js";
import { clearErrors, element, isolated, notice, onFile, save, tell } from "./elements.js";
import { bodyOf } from "./recipe.js";
import { offer } from "./remedies.js";

const rows = (count) => `${count.toLocaleString("en-US")} ${count === 1 ? "row" : "rows"}`;

/** Calls `send` with each dropped file. An error's remedies send it again, and last only for that file. */
function takeFiles(form, working, send) {
  const [status, failure] = [form.querySelector("[role=status]"), form.querySelector(".error")];

  async function attempt(file, reading = []) {
    clearErrors(form);
    status.replaceChildren(working);
    try {
      status.replaceChildren(...(await send(file, bodyOf(reading, file, file.name))));
    } catch (error) {
      status.replaceChildren();
      tell(failure, error);
      offer(failure, error.remedies, (remedies) => {
        const [{ option }] = remedies;
        if (form.elements[option]) form.elements[option].checked = true;
        const kept = reading.filter(([name]) => name !== option || ["na", "keep"].includes(name));
        attempt(file, [...kept, ...remedies.map(({ value }) => [option, value])]);
      });
    }
    (failure.textContent ? failure : status).scrollIntoView({ block: "nearest" });
  }

  onFile(form.querySelector(".drop"), attempt);
}

export function predictFile(form, signal) {
  takeFiles(form, "Predicting…", async (file, body) => {
    const query = new URLSearchParams([...form.querySelectorAll(":checked")].map((box) => [box.name, box.value]));
    const answer = await call("POST", `${form.dataset.predictFile}&${query}`, { body, signal });
    const { suffix, predicted, refused, first } = JSON.parse(answer.getResponseHeader("Fitline-File"));
    const name = `${file.name.replace(/\.[^.]*(\.gz)?$/, "")}-predictions${suffix}`;
    save(answer.response, name);
    const warnings = JSON.parse(answer.getResponseHeader("Fitline-Warnings") ?? "[]");
    if (refused) warnings.unshift(`${rows(refused)} could not be predicted. The column "error" marks each, and says why. The first: ${first}`);
    return [element("p", "", "Saved ", isolated(name), `, with predictions for ${rows(predicted)}.`), ...warnings.map(notice)];
  });
}

export function addActuals(form) {
  takeFiles(form, "Adding…", async (_, body) => {
    if (!(await beAdmin("Adding true values needs the admin token."))) return [];
    const { message } = await callJson("POST", form.dataset.actuals, { body });
    if (form.isConnected) dispatchEvent(new CustomEvent("stale", { detail: message }));
    return [];
  });
}
