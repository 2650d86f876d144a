// The address's fragment names a page. The server renders it, and this file puts it in place and wires it up.

import { access, answerOf, beAdmin, checkAccess, signIn } from "./account.js";
import { Problem, call, callText, token } from "./api.js";
import { drawFigures } from "./charts.js";
import { watchDrift } from "./drift.js";
import { prose, save, tell } from "./elements.js";
import { predictFile, predictRow } from "./predict.js";
import { trainForm } from "./train.js";

const main = document.querySelector("main");
const PAGE = /^#(\/|\/train|\/models\/\w[\w.-]*(\/\w+)*)(\?[\w.=&-]*)?$/;
const BEHAVIOURS = {
  "[data-train]": trainForm,
  "[data-predict]": predictRow,
  "[data-predict-file]": predictFile,
  "[data-drift]": watchDrift,
  "[data-method]": (button) => (button.onclick = () => reporting(change(button))),
  "[data-download]": (button) => (button.onclick = () => reporting(download(button))),
  "[data-sign-in]": (button) => (button.onclick = () => signInAndShow()),
  "[data-compare]": (form) => (form.onsubmit = compare),
};
let visit = new AbortController(); // Leaving a page stops its requests.

async function show({ focus = true } = {}) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const linked = location.hash.startsWith("#token=");
  if (linked) {
    token.set(new URLSearchParams(location.hash.slice(1)).get("token"));
    history.replaceState(null, "", "#/");
  }
  main.ariaBusy = "true";
  try {
    await checkAccess();
    if (access.refusal) throw new Problem({ status: 401, detail: "This server shows its models only to those with a token." });
    const page = location.hash || "#/";
    if (!PAGE.test(page)) throw new Problem({ status: 404, detail: "The console has no such page." });
    // The server's templates escape users' text, and the policy would run no script that slipped through.
    const html = await callText("GET", `console/pages${page.slice(1)}`, { signal });
    signal.throwIfAborted();
    main.innerHTML = html;
  } catch (error) {
    if (signal.aborted) return;
    showTrouble(error);
  }
  main.ariaBusy = null;
  document.title = `${main.querySelector("[data-title]")?.dataset.title ?? main.querySelector("h1").textContent} · Fitline`;
  drawFigures(main);
  for (const [selector, behave] of Object.entries(BEHAVIOURS)) {
    for (const each of main.querySelectorAll(selector)) behave(each, signal);
  }
  if (focus) main.focus({ preventScroll: true });
  if (linked && !token.get()) signInAndShow("That link does not hold this server's token. It may be an old one.");
}

function showTrouble(error) {
  const locked = error.status === 401;
  main.replaceChildren(document.querySelector("#trouble").content.cloneNode(true));
  main.querySelector("h1").textContent = { 401: "Sign in to Fitline", 404: "Not found" }[error.status] ?? "This page cannot be shown";
  main.querySelector(locked ? "a" : "button").remove();
  tell(main.querySelector("[role=alert]"), error);
}

async function signInAndShow(reason = "The admin token allows everything. A read token allows looking and predicting.") {
  if (await signIn(reason)) show();
}

async function reporting(action) {
  const place = main.querySelector("[data-action-error]");
  place.replaceChildren();
  await action.catch((error) => {
    tell(place, error);
    place.scrollIntoView({ block: "nearest" });
  });
}

/** Promotes, rolls back or deletes, as the button says. */
async function change(button) {
  const { method, url, body, question, reason } = button.dataset;
  if (!(await beAdmin("Changing a model needs the admin token."))) return;
  const dialog = document.querySelector("#confirm");
  dialog.querySelector("h2").textContent = question;
  dialog.querySelector("[data-reason]").replaceChildren(...prose(reason));
  dialog.querySelector(".primary").textContent = button.textContent;
  dialog.classList.toggle("danger", method === "DELETE");
  if (!(await answerOf(dialog))) return;
  await call(method, url, { body: body && JSON.parse(body) });
  if (method === "DELETE" && main.querySelectorAll("th.version").length === 1) location.hash = "#/";
  else show();
}

async function download({ dataset }) {
  save((await call("GET", dataset.download)).response, dataset.file);
}

function compare(event) {
  event.preventDefault();
  const { dataset, elements } = event.target;
  location.hash = `${dataset.compare}/${elements.first.value}/${elements.second.value}`;
}

document.querySelector("#account").onclick = () => {
  if (!access.role) return signInAndShow();
  token.set(null);
  show();
};
// A file that misses the drop zone would otherwise replace the console.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
addEventListener("hashchange", () => show().then(() => scrollTo(0, 0)));
show({ focus: false });
