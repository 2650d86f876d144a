// Small jobs on the page. Users' text only ever becomes text nodes.

import { withoutCommands, withoutFlags } from "./wording.js";

// Messages put users' text between quotes. A quote inside a word, as in a Hebrew abbreviation, ends nothing.
const QUOTED = /(?<![\p{L}\p{N}])"(.*?)"(?![\p{L}\p{N}"])/u;

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className ? { className } : {});
  made.append(...children);
  return made;
}

export const isolated = (text) => element("bdi", "", text);

/** Returns the nodes of a text in which each quoted name keeps its own direction. `rest` rewrites what lies between. */
export const quoting = (text, rest = String) => text.split(QUOTED).flatMap((part, index) => (index % 2 ? ['"', isolated(part), '"'] : rest(part)));

/** Returns the nodes of a server's message, in the console's words. */
export const prose = (text) => quoting(withoutCommands(text), withoutFlags);

/** Reads a typed number, with a point or a comma before its decimals. A browser's own field drops the comma. */
export function numberIn(control) {
  const typed = control.value.trim().replace("−", "-");
  const value = /^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/i.test(typed) ? Number(typed.replace(",", ".")) : NaN;
  if (/^[+-]?[1-9]\d{0,2},\d{3}$/.test(typed)) control.setCustomValidity(`Type ${typed.replace(",", "")} or ${typed.replace(",", ".")}, whichever you mean.`);
  else control.setCustomValidity(typed && !Number.isFinite(value) ? "Type a number, such as 1200.5." : "");
  return typed ? value : null;
}

export const notice = (text) => element("p", "notice warn", ...prose(text));

/** Says what went wrong in `place`. Work that was stopped on purpose needs no word. */
export function tell(place, error) {
  if (error.name !== "AbortError") place.replaceChildren(...prose(error.message));
}

/** Puts a message under a field, ties it to the control, and unfolds whatever hides it. */
export function markField(field, message) {
  const control = field.querySelector("input, select, textarea");
  const note = element("p", "error", ...prose(message));
  Object.assign(note, { role: "alert", id: `error-${document.querySelectorAll(".field > .error").length}` });
  control.ariaInvalid = "true";
  control.setAttribute("aria-errormessage", note.id);
  field.append(note);
  field.closest("details")?.setAttribute("open", "");
  return control;
}

export function clearErrors(form) {
  for (const note of form.querySelectorAll(".field > .error")) note.remove();
  for (const note of form.querySelectorAll(".error, [data-outcome]")) note.replaceChildren();
  for (const control of form.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
}

/** Calls `take` with each file that is chosen or dropped. The same file may come twice, once mended. */
export function onFile(zone, take) {
  const input = zone.querySelector("input");
  input.onchange = () => {
    const [file] = input.files;
    input.value = "";
    if (file) take(file);
  };
  zone.ondragover = (event) => {
    event.preventDefault();
    zone.classList.add("over");
  };
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    if (event.dataTransfer.files.length) take(event.dataTransfer.files[0]);
  };
}

export function save(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
