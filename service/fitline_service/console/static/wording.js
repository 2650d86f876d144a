// The server's messages name options as the command line spells them. Here they get the names of the console's controls.

const SENTENCES = [
  [/set "(missing|unknown)" to "average" \(--\w+ average\)/g, (_, what) => `treat ${what === "missing" ? "blanks" : "unseen categories"} as average`],
  [/ Send them with: fitline actuals .*/g, " Add them below."],
  [/(?:,? (?:run|with))?:\s+fitline promote \S+/g, ", see Versions."],
  [/ with: fitline train/g, "."],
  [/ Choose one with --sheet\./g, " Choose one."],
  [/Trained with --promote always/g, "Trained to go live in any case"],
  [/(?<=^|\. )--term auto\b/g, "The most accurate model"],
  [/(?:[Pp]ass )?--term auto\b/g, "the most accurate model"],
];
const NAMES = { na: "NA", exclude: "leave out", feature: "use", categorical: "as categories", target: "the column to predict" };
const VALUE = /(?:[\d.]*\d(?:e-?\d+)?|auto|squared|huber|quantile|poisson|gamma|tweedie|logistic|(?:mini)?batch|sgd|zero|missing|hour|day|week|month|quarter)\b/;
const OPTION = new RegExp(String.raw`(?<![\w-])([Pp]ass )?--([a-z][a-z0-9-]*)( ${VALUE.source})?`, "g");

const capitalised = (words) => words.replace(/^./, (first) => first.toUpperCase());
const labelOf = (option) => NAMES[option] ?? capitalised(option.replace(/[-_]/g, " "));

/** Rewrites the phrases that give a command, or the same advice in two spellings. */
export const withoutCommands = (text) => SENTENCES.reduce((said, [pattern, words]) => said.replace(pattern, words), text);

/** Names each option as its control is labelled. `text` must hold none of the user's. */
export function withoutFlags(text) {
  let [last, end] = [null, NaN];
  return text.replace(OPTION, (flag, pass, option, value = "", at) => {
    const repeats = option === last && !pass && ["na", "keep", "decimal", "date-format"].includes(option);
    const follows = at === end + 1;
    [last, end] = [option, at + flag.length];
    if (repeats) return `${text.slice(0, at).endsWith(" or ") ? "" : "and"}${value}`;
    const verb = pass ? `${pass[0] === "P" ? "S" : "s"}et ` : follows ? "and " : "";
    const takesValue = pass && (value || /^ (?!if |with |instead|to )\S/.test(text.slice(at + flag.length)));
    if (takesValue && !["categorical", "exclude"].includes(option)) return `${verb}“${labelOf(option)}” to${value}`;
    return `${verb}“${labelOf(option)}${value && `:${value}`}”`;
  });
}

/** Rewrites a page that the server rendered. Users' text lies in elements that this leaves alone. */
export function reword(page) {
  for (const code of page.querySelectorAll("code")) {
    const isAlone = code.parentNode.textContent.trim() === code.textContent;
    if (code.textContent.startsWith("--")) code.replaceWith(isAlone ? capitalised(labelOf(code.textContent.slice(2))) : code.textContent);
  }
  page.normalize();
  const texts = document.createTreeWalker(page, NodeFilter.SHOW_TEXT);
  for (let text; (text = texts.nextNode()); ) {
    if (!/--[a-z]|fitline /.test(text.data) || text.parentNode.closest("bdi, code, pre, script, option, h1, .equation")) continue;
    text.data = withoutFlags(withoutCommands(text.data));
  }
}
