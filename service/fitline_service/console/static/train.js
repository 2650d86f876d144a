// From a dropped file to a trained version.

import { beAdmin } from "./account.js";
import { Problem, call, callJson, callText } from "./api.js";
import { spell } from "./charts.js";
import { clearErrors, isolated, markField, onFile, pause, tell } from "./elements.js";

const HEAD_BYTES = 1 << 20;
const NEEDS_ADMIN = "Training needs the admin token.";
const QUEUE_PATIENCE = 15_000;

export function trainForm(form, leaving) {
  const part = (name) => form.querySelector(`[data-${name}]`);
  let file = null;
  let reading = new AbortController();
  let chosen = startFrom(form, JSON.parse(form.dataset.chosen));

  async function showColumns() {
    reading.abort();
    const { signal } = (reading = new AbortController());
    const hint = (words) => (part("file-hint").textContent = words);
    if (form.elements.target) chosen = { target: form.elements.target.value, uses: new Map(usesOf(form)) };
    part("options").hidden = isRetrain(form);
    try {
      if (file.size > form.dataset.maxUpload) {
        const limit = megabytes(form.dataset.maxUpload);
        throw new Error(`The file is over this server's limit of ${limit}. Run fitline train on it instead.`);
      }
      if (isRetrain(form)) {
        part("columns").replaceChildren();
      } else {
        hint("Reading…");
        await checkUnchanged(file);
        const onUpload = (share) => hint(`Reading… ${Math.round(100 * share)}%`);
        part("columns").innerHTML = await columnsOf(form, file, { signal, onUpload });
        wireColumns(form, chosen);
      }
      clearErrors(form);
      part("start").hidden = false;
    } catch (error) {
      if (signal.aborted) return;
      clearErrors(form);
      part("columns").replaceChildren();
      part("start").hidden = true;
      showProblem(form, error, /--sheet\b/.test(error.message) ? "sheet" : "file");
    }
    hint(`${megabytes(file.size)}. Drop or choose another file to replace it.`);
  }

  onFile(form.querySelector(".drop"), async (taken) => {
    if (!(await beAdmin(NEEDS_ADMIN))) return;
    file = taken;
    form.querySelector(".drop").classList.add("filled");
    part("file-name").replaceChildren(isolated(file.name));
    part("start").hidden = true;
    await showColumns();
    form.elements.target?.focus();
  });
  for (const name of ["sheet", "encoding", "delimiter", "retrain"]) {
    form.elements[name]?.addEventListener("change", async () => {
      const blocked = part("start").hidden;
      if (file) await showColumns();
      if (blocked) form.elements.target?.focus();
    });
  }

  form.onsubmit = async (event) => {
    event.preventDefault();
    if (part("start").hidden) return;
    clearErrors(form);
    if (form.elements.target?.value === "") return markField(fieldOf(form, "target"), "Choose the column to predict.").focus();
    if (!(await beAdmin(NEEDS_ADMIN))) return;
    const [button, working] = [part("start").querySelector(".primary"), form.querySelector(".working")];
    [button.disabled, working.hidden] = [true, false];
    part("cancel").focus();
    try {
      await checkUnchanged(file);
      const job = await runJob(form, file, leaving);
      if (job.state === "failed") throw new Problem({ detail: job.error });
      if (job.state === "succeeded") location.hash = `#/models/${job.model}/versions/${job.version}`;
    } catch (error) {
      showProblem(form, error);
    }
    button.disabled = false;
    if (working.contains(document.activeElement)) button.focus();
    working.hidden = true;
  };
}

const isRetrain = (form) => Boolean(form.elements.retrain?.checked);
const megabytes = (bytes) => (bytes < 1 << 20 ? `${spell(bytes / 1024, 2)} KiB` : `${spell(bytes / 2 ** 20, 2)} MiB`);
const fieldOf = (form, name) => [...form.querySelectorAll("[data-field]")].find((each) => each.dataset.field.split(" ").includes(name));
const usesOf = (form) => [...form.querySelectorAll("[data-column]")].map((row) => [row.dataset.column, row.querySelector("select").value]);

/** Fills in the options of an earlier version, and returns its choices for the table of columns. */
function startFrom(form, { target, exclude = [], categorical = [], ...options }) {
  for (const [name, value] of Object.entries(options)) {
    const control = form.elements[name];
    if (control?.type === "checkbox") control.checked = value;
    else if (control) control.value = [value].flat().join("\n");
  }
  form.querySelector("[data-options]").open = Object.keys(options).length > 0;
  return { target, uses: new Map([...categorical.map((name) => [name, "categorical"]), ...exclude.map((name) => [name, "exclude"])]) };
}

/** A browser will not read a file that was saved since it was chosen, and reports its upload as a network failure. */
async function checkUnchanged(file) {
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Problem({ errors: [{ field: "file", message: "The file has changed or moved since you chose it. Choose it again." }] });
  });
}

/** The named controls under `root` that are filled in, then the file. Each line of a list is one value. */
function bodyOf(root, content, name, more = []) {
  const body = new FormData();
  for (const control of root.querySelectorAll("[name]:not([type=file])")) {
    if (control.type === "checkbox" && !control.checked) continue;
    const values = control.type === "textarea" ? control.value.split("\n") : [control.value];
    for (const value of values.filter(Boolean)) body.append(control.name, value);
  }
  for (const pair of more) body.append(...pair);
  body.append("file", content, name);
  return body;
}

/** The first lines of a large text file show its columns, which spares uploading it twice. */
async function columnsOf(form, file, how) {
  const options = form.querySelector('[data-group="reading"]');
  const send = (content) => callText("POST", "console/columns", { ...how, body: bodyOf(options, content, file.name) });
  if (file.size <= HEAD_BYTES || !/\.(csv|tsv|txt|jsonl|ndjson)$/i.test(file.name)) return send(file);
  const head = new Uint8Array(await file.slice(0, HEAD_BYTES).arrayBuffer());
  // The cut may fall inside a quoted cell. Only the whole file can show that it is really at fault.
  return send(file.slice(0, head.lastIndexOf(10) + 1)).catch(() => send(file));
}

/** Keeps the choices that were made before the file was read again. */
function wireColumns(form, chosen) {
  const { target, name } = form.elements;
  const rows = [...form.querySelectorAll("[data-column]")];
  name.placeholder = fieldOf(form, "target").dataset.name;
  for (const row of rows) row.querySelector("select").value = chosen.uses.get(row.dataset.column) ?? "";
  if (rows.some((row) => row.dataset.column === chosen.target)) target.value = chosen.target;
  const markTarget = () => {
    for (const row of rows) {
      const isTarget = row.dataset.column === target.value;
      [row.querySelector("select").hidden, row.querySelector(".badge").hidden] = [isTarget, !isTarget];
    }
  };
  target.onchange = () => {
    clearErrors(form);
    markTarget();
  };
  markTarget();
  for (const button of form.querySelectorAll("[data-use-all]")) {
    button.onclick = () => {
      for (const use of rows.map((row) => row.querySelector("select"))) {
        if (button.dataset.useAll || use.value === "exclude") use.value = button.dataset.useAll;
      }
    };
  }
  form.querySelector("[data-skip]").onclick = () => form.querySelector("summary").focus();
}

/** Uploads, then follows the job to its end. Leaving the page does not stop it; Cancel does. */
async function runJob(form, file, leaving) {
  const [bar, stage, cancel] = form.querySelector(".working").children;
  const show = (words, share) => {
    if (stage.textContent !== words) stage.textContent = words;
    if (share === null) bar.removeAttribute("value");
    else bar.value = share;
  };
  const uses = usesOf(form).filter(([column, use]) => use && column !== form.elements.target.value);
  const body = isRetrain(form)
    ? bodyOf(form.querySelector("[data-start]"), file, file.name, [["retrain", "true"]])
    : bodyOf(form, file, file.name, uses.map(([column, use]) => [use, column]));
  const upload = new AbortController();
  cancel.onclick = () => upload.abort();
  show("Uploading", 0);
  let job = await callJson("POST", "jobs", { body, signal: upload.signal, onUpload: (share) => show("Uploading", share) });

  cancel.onclick = () => call("DELETE", `jobs/${job.id}`).catch((error) => showProblem(form, error));
  const queuedAt = Date.now();
  while (job.state === "queued" || job.state === "running") {
    if (job.state === "running") show((job.stage ?? "training").replace(/^./, (first) => first.toUpperCase()), job.progress);
    else show(Date.now() - queuedAt < QUEUE_PATIENCE ? "Waiting for the trainer" : "Still waiting. Is fitline worker running?", null);
    await pause(300);
    job = await callJson("GET", `jobs/${job.id}`, { signal: leaving });
  }
  return job;
}

/** Each fault goes beside its field. A failed job names none, so its message goes by what it mentions. */
function showProblem(form, error, fallback = null) {
  if (error.name === "AbortError") return;
  const faults = error.errors?.length ? error.errors : [{ field: fallback ?? causeOf(form, error.message), message: error.message }];
  const controls = faults.map(({ field, message }) => {
    const place = fieldOf(form, field) ?? fieldOf(form, fallback);
    return place ? markField(place, message) : tell(form.querySelector("[data-form-error]"), { message });
  });
  controls.find(Boolean)?.focus();
}

function causeOf(form, message) {
  const flagged = [...message.matchAll(/--([a-z][a-z0-9-]*)/g)].map(([, flag]) => flag.replaceAll("-", "_"));
  const given = bodyOf(form.querySelector("[data-options]"), new Blob(), "");
  const option = flagged.find((name) => given.has(name));
  if (option && !isRetrain(form)) return option;
  if (flagged.includes("target") && !isRetrain(form)) return "target";
  return message.startsWith(form.querySelector("[data-file-name]").textContent) || /\bline \d/.test(message) ? "file" : null;
}
