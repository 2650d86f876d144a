// The training form's options, as the pairs of name and value that POST /jobs takes. What is sent is what is shown.

import { element, isolated } from "./elements.js";

const ROLES = { target: "to predict", weight: "the weight", exposure: "the exposure", id: "an id" }; // These are no features.
const fold = (name) => name.trim().toLowerCase();

export class Recipe {
  columns = new Map(); // The file's columns: by name, what the preview saw of each.
  picks = new Map(); // By option: the columns that it names, in order.
  uses = new Map(); // By column: "feature", "categorical" or "exclude".
  listsFeatures = false; // A column that nobody chose is then left out, as it is when a version is retrained.

  constructor(form) {
    this.form = form;
    this.accurate = form.querySelector("[data-accurate]");
  }

  picked = (option) => this.picks.get(option) ?? [];
  roleOf = (column) => ROLES[Object.keys(ROLES).find((option) => this.applies(option) && this.picked(option).includes(column))];
  useOf = (column) => this.uses.get(column) ?? (this.listsFeatures ? "exclude" : "feature");
  valueOf = (option) => this.form.elements[option]?.value ?? this.picked(option)[0] ?? "";

  /** A list gains the value, and any other option takes it. */
  set(option, value) {
    const [control, picker] = [this.form.elements[option], this.form.querySelector(`[data-picks="${option}"]`)];
    if (option === "feature") this.listsFeatures = true;
    if (option === "feature" && this.uses.get(value) === "categorical") return;
    if (["feature", "categorical", "exclude"].includes(option)) this.uses.set(value, option);
    else if (option === "target") this.picks.set(option, [value]); // Its picker comes with the file.
    else if (picker) this.picks.set(option, [...new Set([...("several" in picker.dataset ? this.picked(option) : []), value])]);
    else if (option === "term" && value === "auto") this.accurate.checked = true;
    else if (control?.type === "checkbox") control.checked = value === "true";
    else if (control?.type === "textarea") control.value = [...new Set([...valuesOf(control), value])].join("\n");
    else if (control?.type === "select-one" && ![...control.options].some((each) => each.value === value)) control.value = "";
    else if (control) control.value = value;
    if (value && (value !== "auto" || control?.type === "text")) (picker ?? control)?.closest("details")?.setAttribute("open", "");
  }

  /** Takes a file's columns. Choices follow a name whose case or outer spaces have changed, as training's do. */
  meet(columns) {
    this.columns = columns;
    const own = (name) => (columns.has(name) ? name : ([...columns.keys()].find((each) => fold(each) === fold(name)) ?? name));
    this.uses = new Map([...this.uses].map(([name, use]) => [own(name), use]));
    for (const [option, names] of this.picks) this.picks.set(option, names.map(own));
  }

  /** An option that does not apply is hidden, and is not sent. */
  applies(option) {
    const loss = this.valueOf("loss");
    return {
      quantile: () => loss === "quantile",
      tweedie_power: () => loss === "tweedie",
      exposure: () => ["poisson", "gamma", "tweedie"].includes(loss),
      positive: () => loss === "logistic" || (!loss && Boolean(this.valueOf("positive") || this.targetLabels().length)),
    }[option]?.() ?? true;
  }

  hasTarget = () => this.columns.has(this.valueOf("target"));
  targetLabels = () => this.columns.get(this.valueOf("target"))?.labels ?? [];

  /** Brings the pickers, and which fields are in view, up to date. */
  show() {
    for (const picker of this.form.querySelectorAll("[data-picks]")) this.#showPicker(picker, picker.dataset.picks);
    for (const field of this.form.querySelectorAll("[data-field]")) field.hidden = !this.applies(field.dataset.field);
    this.form.querySelector("#labels").replaceChildren(...this.targetLabels().map((label) => new Option(label)));
    const series = this.form.querySelector("[data-series]");
    series.hidden = !series.open && ![...this.columns.values()].some((each) => each.dated);
  }

  /** An option that takes several columns has a list for each, and an empty one for the next. */
  #showPicker(picker, option) {
    const picked = this.picked(option);
    const shown = "several" in picker.dataset ? [...picked, ""] : [picked[0] ?? ""];
    while (picker.children.length > shown.length) picker.lastChild.remove();
    for (const [at, value] of shown.entries()) {
      const select = picker.children[at] ?? picker.appendChild(element("select"));
      const names = [...new Set([...this.columns.keys(), value])].filter((name) => name === value || !picked.slice(0, shown.length - 1).includes(name));
      const blank = new Option(at && !value ? "Add another…" : picker.dataset.blank, "");
      const options = names.filter(Boolean).map((name) => new Option(this.columns.has(name) ? name : `${name} (not in this table)`, name));
      select.replaceChildren(blank, ...options);
      Object.assign(select, { value, dir: "auto" }, at ? { ariaLabel: `Another ${option}` } : { id: `option-${option}` });
      select.onchange = () => this.picks.set(option, [...picker.children].map((each) => each.value).filter(Boolean));
    }
  }

  /** Returns the names of the columns that were to be used, and that this file lacks. */
  lacking = () => [...this.uses].filter(([name, use]) => use !== "exclude" && !this.columns.has(name)).map(([name]) => name);

  pairs() {
    const free = this.valueOf("sum_by") ? [] : [...this.columns.keys()].filter((column) => !this.roleOf(column));
    const used = (...uses) => free.filter((column) => uses.includes(this.useOf(column)));
    const features = this.listsFeatures ? used("feature", "categorical") : [];
    const named = { feature: features, exclude: features.length ? [] : used("exclude"), categorical: used("categorical") };
    return [
      ...[...this.picks, ...Object.entries(named)].flatMap(([option, names]) => names.map((name) => [option, name])),
      ...(this.accurate.checked ? [["term", "auto"]] : []),
      ...pairsOf(this.form, "[data-choices] .field [name]"),
    ].filter(([option]) => this.applies(option));
  }

  /** Returns how to read the file, with the names that tell its header from a title. */
  reading() {
    const expected = [...this.picked("target"), ...this.uses.keys()].map((name) => ["expected", name]);
    return [...pairsOf(this.form, '[data-group="reading"] [name]'), ...expected.slice(0, 100)];
  }
}

export const names = (columns) => columns.flatMap((name, at) => [at ? ", “" : "“", isolated(name), "”"]);

export function bodyOf(pairs, content, name) {
  const body = new FormData();
  for (const pair of pairs) body.append(...pair);
  body.append("file", content, name);
  return body;
}

/** Each line of a list is one value. */
function valuesOf(control) {
  if (control.type === "checkbox" && !control.checked) return [];
  return (control.type === "textarea" ? control.value.split("\n") : [control.value]).filter(Boolean);
}

function pairsOf(form, selector) {
  return [...form.querySelectorAll(selector)].flatMap((control) => valuesOf(control).map((value) => [control.name, value]));
}
