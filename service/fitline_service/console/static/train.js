// From a dropped file to a trained version.

import { beAdmin } from "./account.js";
import { Problem, callJson } from "./api.js";
import { spell } from "./axes.js";
import { clearErrors, isolated, markField, onFile, tell } from "./elements.js";
import { cancel, follow, send, showProgress, takeErrand } from "./jobs.js";
import { checkUnchanged, previewOf, showColumns, wirePreview } from "./preview.js";
import { Recipe } from "./recipe.js";
import { offer } from "./remedies.js";

const NEEDS_ADMIN = "Training needs the admin token.";
const WHEN_LIVE = { auto: "replaces it unless it is worse, or the last change was a rollback", always: "replaces it in any case", never: "does not replace it yet" };

export function trainForm(form, leaving) {
  const part = (name) => form.querySelector(`[data-${name}]`);
  const recipe = new Recipe(form);
  const modelName = () => form.elements.name.value || form.elements.name.placeholder;
  const liveOf = (name) => models.find((each) => each.name === name && each.live_version);
  let file = null;
  let reading = new AbortController();
  let models = [];

  async function readFile(focus) {
    reading.abort();
    const { signal } = (reading = new AbortController());
    const hint = (words) => (part("file-hint").textContent = words);
    let problem = null;
    try {
      if (file.size > form.dataset.maxUpload) {
        throw new Error(`The file is over this server's limit of ${megabytes(form.dataset.maxUpload)}. Train on it from a terminal instead.`);
      }
      hint("Reading…");
      const onUpload = (share) => hint(`Reading… ${Math.round(100 * share)}%`);
      const options = [...recipe.reading(), ["ask_sheet", form.elements.name.defaultValue]];
      const [html] = await Promise.all([previewOf(file, options, { signal, onUpload }), lookAtModels()]);
      signal.throwIfAborted();
      part("columns").innerHTML = html;
      wirePreview(form, recipe, readFile);
      form.elements.name.placeholder = part("suggested-name")?.dataset.suggestedName ?? form.elements.name.defaultValue;
      if (part("problem")) problem = new Problem(JSON.parse(part("problem").dataset.problem));
    } catch (error) {
      if (signal.aborted) return;
      part("columns").replaceChildren();
      problem = error;
    }
    hint(`${megabytes(file.size)}. Drop or choose another file to replace it.`);
    clearErrors(form);
    const isRead = Boolean(part("uses"));
    part("options").hidden = false;
    for (const each of form.querySelectorAll("[data-needs-columns]")) each.hidden = !isRead;
    showColumns(form, recipe);
    warnOfName();
    if (problem) showProblem(problem, "file");
    if (focus) (isRead ? form.querySelector(focus) : part("sheet"))?.focus();
  }

  /** A sheet and a header row belong to the file that they were picked in, even if the next has its name. */
  async function takeFile(taken) {
    if (!(await beAdmin(NEEDS_ADMIN))) return;
    if (file) for (const name of ["sheet", "header_row"]) recipe.set(name, "");
    file = taken;
    form.querySelector(".drop").classList.add("filled");
    part("file-name").replaceChildren(isolated(file.name));
    part("start").hidden = true;
    await readFile("#option-target");
  }

  async function lookAtModels() {
    ({ models } = await callJson("GET", "models"));
  }

  /** Says what training will do to a model of this name. Returns whether that is news. */
  function warnOfName() {
    const [notice, name] = [part("replaces"), modelName()];
    const [live, before] = [liveOf(name)?.live_version, notice.hidden ? null : notice.textContent];
    notice.hidden = !live;
    notice.textContent = `“${name}” exists, and its version ${live} is live. This adds a version, which ${WHEN_LIVE[form.elements.promote.value]}.`;
    if (name !== form.elements.name.defaultValue) notice.append(" Choose another name to leave it as it is.");
    return Boolean(live) && notice.textContent !== before;
  }

  async function mend(remedies) {
    for (const { option, value } of remedies) recipe.set(option, value);
    if (!file) return;
    await readFile("#option-target");
    if (recipe.hasTarget()) await train();
  }

  async function train() {
    const [button, working] = [part("start").querySelector(".primary"), form.querySelector(".working")];
    if (part("start").hidden || button.disabled) return;
    clearErrors(form);
    if (!recipe.hasTarget()) return markField(fieldOf(form, "target"), "Choose the column to predict.").focus();
    const show = (job) => {
      showProgress(working, job);
      part("cancel").onclick = () => cancel(job).catch(showProblem);
      if (!working.hidden) return;
      working.hidden = false;
      part("cancel").focus();
    };
    button.disabled = true;
    try {
      if (!(await beAdmin(NEEDS_ADMIN))) return;
      await Promise.all([checkUnchanged(file), lookAtModels()]);
      if (warnOfName()) return; // What is live has just changed.
      const live = liveOf(modelName());
      const pairs = [...recipe.pairs(), ...(live && !live.error ? [["retrain", "true"]] : [])];
      const job = await follow(await send(modelName(), file, pairs, show), leaving, show);
      if (job.state === "failed") showProblem(new Problem({ ...job, detail: job.error }), job.field);
      if (job.state === "cancelled") part("outcome").textContent = "Cancelled. Nothing was stored.";
      if (job.state === "succeeded" && !leaving.aborted) location.hash = `#/models/${job.model}/versions/${job.version}`;
    } catch (error) {
      showProblem(error);
    } finally {
      button.disabled = false;
      if (working.contains(document.activeElement) || document.activeElement === document.body) button.focus();
      working.hidden = true;
    }
  }

  /** Each fault goes beside its field, if that can be seen, with a button for each way out. */
  function showProblem(error, fallback = null) {
    if (error.name === "AbortError") return;
    const faults = error.errors?.length ? error.errors : [{ field: fallback, message: error.message }];
    const controls = faults.map(({ field, message }) => {
      const place = [field, fallback].map((name) => fieldOf(form, name)).find((each) => each && !each.closest("[hidden]"));
      return place ? markField(place, message) : tell(part("form-error"), { message });
    });
    const note = form.querySelector(".error:not(:empty)");
    offer(note, error.remedies, mend);
    note.scrollIntoView({ block: "nearest" });
    (note.querySelector("button") ?? controls.find(Boolean))?.focus();
  }

  onFile(form.querySelector(".drop"), takeFile);
  for (const control of form.querySelectorAll('[data-group="reading"] :is(input, select)')) {
    control.onchange = () => file && readFile();
  }
  form.onchange = ({ target }) => {
    if (target.id === "option-target") {
      form.elements.positive.value = "";
      clearErrors(form);
    }
    if (target.closest("[data-series]") && target.value) recipe.accurate.checked = true; // Only that model knows seasons and holidays.
    showColumns(form, recipe);
  };
  form.elements.name.oninput = form.elements.promote.onchange = warnOfName;
  form.onsubmit = (event) => {
    event.preventDefault();
    train();
  };

  const errand = takeErrand();
  for (const pair of errand?.pairs ?? JSON.parse(form.dataset.chosen)) recipe.set(...pair);
  if (!errand) return;
  for (const { option, value } of errand.remedies) recipe.set(option, value);
  if (errand.file) takeFile(errand.file).then(train);
  else part("errand").hidden = false;
}

const megabytes = (bytes) => (bytes < 1 << 20 ? `${spell(Math.ceil(bytes / 1024))} KiB` : `${spell(bytes / 2 ** 20, 2)} MiB`);
const fieldOf = (form, name) => [...form.querySelectorAll("[data-field]")].find((each) => each.dataset.field.split(" ").includes(name));
