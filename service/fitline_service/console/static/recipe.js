// The training form's options, as the pairs of name and value that POST /jobs takes.

const USES = ["exclude", "categorical"];

export class Recipe {
  target = "";
  uses = new Map(); // By column. The table of columns is drawn anew whenever the file is read, so they are kept here.

  constructor(form) {
    this.form = form;
    this.accurate = form.querySelector("[data-accurate]");
  }

  get isRetrain() {
    return Boolean(this.form.elements.retrain?.checked);
  }

  /** A list gains the value, and any other option takes it. */
  set(option, value) {
    const control = this.form.elements[option];
    if (option === "target") this.target = value;
    else if (USES.includes(option)) this.uses.set(value, option);
    else if (option === "term" && value === "auto") this.accurate.checked = true;
    else if (control?.type === "checkbox") control.checked = value === "true";
    else if (control?.type === "textarea") control.value = [...new Set([...valuesOf(control), value])].join("\n");
    else if (control?.type === "select-one" && ![...control.options].some((each) => each.value === value)) control.value = "";
    else if (control) control.value = value;
  }

  /** A retrain keeps the live version's options, but for the file's layout. */
  mend({ option, value }) {
    if (this.isRetrain && !this.form.elements[option]?.matches("[data-layout]")) this.form.elements.retrain.checked = false;
    const { feature } = this.form.elements;
    if (option === "exclude") feature.value = valuesOf(feature).filter((each) => each !== value).join("\n");
    this.set(option, value);
  }

  pairs() {
    if (this.isRetrain) return pairsOf(this.form, "[name=retrain], [data-layout], [data-start] [name]");
    const columns = new Set([...this.form.querySelectorAll("[data-column]")].map((row) => row.dataset.column));
    const uses = [...this.uses].filter(([column, use]) => use && column !== this.target && columns.has(column));
    return [
      ["target", this.target],
      ...uses.map(([column, use]) => [use, column]),
      ...(this.accurate.checked ? [["term", "auto"]] : []),
      ...pairsOf(this.form, "[data-options] [name], [data-start] [name]"),
    ];
  }

  reading() {
    return pairsOf(this.form, '[data-group="reading"] [name]');
  }
}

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
