// Predictions for one row.

import { callJson } from "./api.js";
import { spell, spellBeside } from "./axes.js";
import { clearErrors, isolated, markField, notice, numberIn, quoting, tell } from "./elements.js";

const MOST_CONTRIBUTIONS = 8;

const typed = new Map(); // By model: the values that were changed, which outlast a visit to another page.
export const forgetRows = () => typed.clear();

export function predictRow(form) {
  const panel = document.querySelector("[data-answer]");
  const fields = new Map([...form.querySelectorAll("[data-feature]")].map((each) => [JSON.parse(each.dataset.feature), each]));
  const kept = typed.get(form.dataset.model) ?? new Map();
  let asking = new AbortController();

  /** Resolves to the first control at fault, if any is. */
  async function predict() {
    asking.abort();
    const { signal } = (asking = new AbortController());
    clearErrors(form);
    const row = Object.fromEntries([...fields].map(([name, field]) => [name, valueOf(controlOf(field))]));
    const unfit = [...fields.values()].filter((field) => !controlOf(field).validity.valid);
    if (unfit.length) {
      panel.classList.add("stale");
      return unfit.map((field) => markField(field, controlOf(field).validationMessage))[0];
    }
    const request = {
      model: form.dataset.model,
      version: Number(form.dataset.version),
      rows: [row],
      interval: Number(form.querySelector("[data-level]")?.value) || undefined,
      explain: true,
    };
    try {
      showAnswer(panel, request, await ask(request, signal), form.dataset);
    } catch (error) {
      if (signal.aborted) return;
      panel.classList.add("stale");
      const faults = (error.errors ?? []).filter(({ field }) => fields.has(field));
      if (!faults.length) tell(form.querySelector(":scope > .error"), error);
      return faults.map(({ field, message }) => markField(fields.get(field), message))[0];
    }
  }

  typed.set(form.dataset.model, kept);
  for (const [name, control] of [...fields].map(([name, field]) => [name, controlOf(field)]).concat([[null, form.querySelector("[data-level]")]])) {
    if (!control) continue;
    const known = !control.options || [...control.options].some((each) => each.value === kept.get(name));
    if (kept.has(name) && known) control.value = kept.get(name);
    control.oninput = () => kept.set(name, control.value);
  }
  form.querySelector("[data-typical]").onclick = () => {
    kept.clear();
    form.reset();
    predict();
  };
  form.onchange = predict;
  form.onsubmit = async (event) => {
    event.preventDefault();
    const wrong = await predict();
    if (wrong) wrong.focus();
    else panel.querySelector("[data-prediction]").scrollIntoView({ block: "nearest" });
  };
  panel.querySelector("[data-copy]").onclick = ({ target }) => copy(panel.querySelector("[data-curl]"), target);
  predict();
}

const controlOf = (field) => field.querySelector("input, select");

function valueOf(control) {
  if (control.type === "select-one") return JSON.parse(control.value);
  return "number" in control.dataset ? numberIn(control) : control.value || null;
}

/** A version that cannot give this interval still gives a prediction, and says why it has no interval. */
async function ask(request, signal) {
  try {
    return await callJson("POST", "console/predict", { body: request, signal });
  } catch (error) {
    const refusal = error.errors?.find(({ field, row }) => field === "interval" && row === null);
    if (!refusal) throw error;
    delete request.interval;
    return { ...(await callJson("POST", "console/predict", { body: request, signal })), noInterval: refusal.message };
  }
}

function showAnswer(panel, request, answer, { needsToken, error }) {
  const part = (name) => panel.querySelector(`[data-${name}]`);
  const isChance = "chance" in panel.dataset;
  const spelt = (value) => isChance ? `${spell(100 * value, 3)}%` : spellBeside(value, answer.lower ? (answer.upper[0] - answer.lower[0]) / 2 : Number(error));
  panel.classList.remove("stale");
  part("prediction").textContent = spelt(answer.predictions[0]);
  const interval = answer.lower && `${Math.round(100 * request.interval)}% of such rows should fall between ${spelt(answer.lower[0])} and ${spelt(answer.upper[0])}.`;
  tell(part("interval"), { message: answer.noInterval ?? interval ?? "" });
  part("warnings").replaceChildren(...answer.warnings.map(notice));
  part("curl").replaceChildren(...quoting(curl(request, needsToken !== undefined)));
  showContributions(panel, answer, spelt, isChance ? 100 : 1);
}

function showContributions(panel, { base, contributions, predictions }, spelt, scale) {
  const parts = Object.entries(contributions[0]).filter(([, value]) => value).map(([name, value]) => [name, scale * value]);
  parts.sort(([, a], [, b]) => Math.abs(b) - Math.abs(a));
  if (parts.length > MOST_CONTRIBUTIONS + 1) {
    const rest = parts.splice(MOST_CONTRIBUTIONS);
    parts.push([`${rest.length} other features`, rest.reduce((sum, [, value]) => sum + value, 0)]);
  }
  const largest = Math.max(0, ...parts.map(([, value]) => Math.abs(value))) || 1;
  const decimals = Math.max(0, 3 - Math.floor(Math.log10(largest))); // Finer digits would only be clutter.
  const signed = (value) => spell(decimals > 20 ? value : Number(value.toFixed(decimals))).replace(/^(?!-|0$)/, "+");
  const row = (label, figure, value = null) => {
    const made = panel.querySelector("template").content.firstElementChild.cloneNode(true);
    const width = (50 * Math.abs(value)) / largest;
    made.cells[0].append(isolated(label));
    made.cells[2].append(figure);
    made.classList.toggle("total", value === null);
    made.querySelector("svg").classList.toggle("alert", value < 0);
    made.querySelector("rect").setAttribute("x", `${value < 0 ? 50 - width : 50}%`);
    made.querySelector("rect").setAttribute("width", `${width}%`);
    return made;
  };
  panel.querySelector("tbody").replaceChildren(
    row("An average row", spelt(base)),
    ...parts.map(([name, value]) => row(name, signed(value), value)),
    row("This row", spelt(predictions[0])),
  );
}

/** Users' text stays inside single quotes, where a shell does nothing to it. The token itself never appears. */
function curl(request, needsToken) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const invisible = /[\u007f-\u009f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;
  const json = JSON.stringify(request).replace(invisible, (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`);
  return [
    `curl ${quoted(new URL("predict", location.href).href)}`,
    ...(needsToken ? ['-H "Authorization: Bearer $FITLINE_TOKEN"'] : []),
    "-H 'Content-Type: application/json'",
    `-d ${quoted(json)}`,
  ].join(" \\\n  ");
}

async function copy(source, button) {
  getSelection().selectAllChildren(source);
  // Browsers offer the clipboard only on HTTPS and localhost. Elsewhere the text is left selected.
  const copied = await navigator.clipboard?.writeText(source.textContent).then(() => true, () => false);
  button.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}
