// Small jobs on the page. Users' text only ever becomes text nodes.

// Messages put users' text between quotes. A quote inside a word, as in a Hebrew abbreviation, ends nothing.
const QUOTED = /(?<![\p{L}\p{N}])"(.*?)"(?![\p{L}\p{N}"])/u;

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className ? { className } : {});
  made.append(...children);
  return made;
}

export const isolated = (text) => element("bdi", "", text);

/** A sentence or a command, in which each quoted name keeps its own direction. */
export const prose = (text) => text.split(QUOTED).flatMap((part, index) => (index % 2 ? ['"', isolated(part), '"'] : part));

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
