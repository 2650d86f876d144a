// An error or a finding may carry its way out, as options and values. Here they become buttons.

import { element, isolated } from "./elements.js";

const MOST_APART = 3;
// "%" stands for the value. An option with its value comes before the option alone.
const LABELS = {
  "term auto": "Fit the most accurate model",
  "unknown average": "Treat unseen categories as average",
  "missing average": "Treat blanks as average",
  "gaps zero": "Count absent rows as 0",
  "gaps missing": "Count absent rows as unknown",
  term: "Add the term %",
  na: "Read % as missing",
  keep: "Read % as a real value",
  sheet: "Use the sheet %",
  header_row: "Take the names from row %",
  encoding: "Read the text as %",
  delimiter: "Split cells at %",
  decimal: "Use % as the decimal mark",
  date_format: "Read dates as %",
  target: "Predict %",
  exclude: "Leave out %",
  categorical: "Read % as categories",
  feature: "Use the column %",
  date: "Take the dates from %",
  sum_by: "Add up by %",
  positive: "Predict the probability of %",
  log_target: "Fit the target's logarithm",
  loss: "Use the % loss",
  optimizer: "Use the % optimizer",
};

function wordsFor({ option, value }) {
  const name = option.replaceAll("_", " ");
  const label = LABELS[`${option} ${value}`] ?? LABELS[option] ?? (value === "true" ? `Turn on ${name}` : `Set ${name} to %`);
  const [before, after] = label.split("%");
  return after === undefined ? [before] : [before, "“", isolated(value), "”", after];
}

/** One button for remedies that go together. */
export function remedyButton(remedies, take) {
  const words = remedies.map(wordsFor).flatMap(([first, ...rest], index) => [index ? `, ${first.toLowerCase()}` : first, ...rest]);
  return Object.assign(element("button", "remedy", ...words), { type: "button", onclick: () => take(remedies) });
}

/** An error's remedies are alternatives, so each has a button. Bad cells are mended all at once. */
export function offer(place, remedies = [], take) {
  const buttons = [...new Set(remedies.map((each) => each.option))].flatMap((option) => {
    const alike = remedies.filter((each) => each.option === option);
    const singles = alike.map((each) => remedyButton([each], take));
    if (alike.length === 1 || !["na", "keep"].includes(option)) return singles;
    const all = remedyButton(alike, take);
    all.textContent = `Read all ${alike.length} as ${option === "na" ? "missing" : "real values"}`;
    return [all, ...(alike.length > MOST_APART ? [] : singles)];
  });
  if (buttons.length) place.append(element("span", "remedies", ...buttons));
}
