// An error or a finding may carry its way out, as options and values. Here they become buttons.

import { element, isolated } from "./elements.js";

// "%" stands for the value. An option with its value comes before the option alone.
const LABELS = {
  "term auto": "Fit the most accurate model",
  "unknown average": "Treat unseen categories as average",
  "missing average": "Treat blanks as average",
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

/** An error's remedies are alternatives, so each has a button. */
export function offer(place, remedies, take) {
  if (remedies?.length) place.append(element("span", "remedies", ...remedies.map((each) => remedyButton([each], take))));
}
