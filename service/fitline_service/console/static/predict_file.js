// Predictions for a file, which comes back in its own form.

import { call } from "./api.js";
import { clearErrors, element, isolated, notice, onFile, save, tell } from "./elements.js";
import { bodyOf } from "./recipe.js";
import { offer } from "./remedies.js";

const rows = (count) => `${count.toLocaleString("en-US")} ${count === 1 ? "row" : "rows"}`;

export function predictFile(form, signal) {
  const [status, failure] = [form.querySelector("[role=status]"), form.querySelector(".error")];

  /** `reading` holds the remedies taken so far for which the form has no box, such as a sheet. */
  async function predict(file, reading = []) {
    const query = new URLSearchParams([...form.querySelectorAll(":checked")].map((box) => [box.name, box.value]));
    clearErrors(form);
    status.replaceChildren("Predicting…");
    try {
      const answer = await call("POST", `${form.dataset.predictFile}&${query}`, { body: bodyOf(reading, file, file.name), signal });
      const { suffix, predicted, refused, first } = JSON.parse(answer.getResponseHeader("Fitline-File"));
      const name = `${file.name.replace(/\.[^.]*(\.gz)?$/, "")}-predictions${suffix}`;
      save(answer.response, name);
      const warnings = JSON.parse(answer.getResponseHeader("Fitline-Warnings") ?? "[]");
      if (refused) warnings.unshift(`${rows(refused)} could not be predicted. The column "error" marks each, and says why. The first: ${first}`);
      status.replaceChildren(element("p", "", "Saved ", isolated(name), `, with predictions for ${rows(predicted)}.`), ...warnings.map(notice));
    } catch (error) {
      status.replaceChildren();
      tell(failure, error);
      offer(failure, error.remedies, ([{ option, value }]) => {
        const box = form.elements[option];
        if (box) box.checked = true;
        predict(file, box ? reading : [...reading.filter(([name]) => name !== option), [option, value]]);
      });
    }
  }

  onFile(form.querySelector(".drop"), predict);
}
