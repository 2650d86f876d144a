// Sending a file of true values.

import { beAdmin } from "./account.js";
import { callJson } from "./api.js";
import { clearErrors, onFile, tell } from "./elements.js";
import { bodyOf } from "./recipe.js";

export function addActuals(form) {
  onFile(form.querySelector(".drop"), async (file) => {
    clearErrors(form);
    if (!(await beAdmin("Adding true values needs the admin token."))) return;
    form.ariaBusy = "true";
    try {
      const { message } = await callJson("POST", form.dataset.actuals, { body: bodyOf([], file, file.name) });
      if (form.isConnected) dispatchEvent(new CustomEvent("stale", { detail: message }));
    } catch (error) {
      tell(form.querySelector(".error"), error);
    }
    form.ariaBusy = null;
  });
}
