// The address's fragment names a page. The server renders it, and this file puts it in place and wires it up.

import { access, answerOf, beAdmin, checkAccess, signIn } from "./account.js";
import { Problem, call, callJson, callText, token } from "./api.js";
import { drawFigures } from "./charts.js";
import { watchDrift } from "./drift.js";
import { notice, numberIn, pause, prose, save, tell } from "./elements.js";
import { addActuals, predictFile } from "./files.js";
import { takeAdvice, watchJobs } from "./jobs.js";
import { forgetRows, predictRow } from "./predict.js";
import { remedyButton } from "./remedies.js";
import { trainForm } from "./train.js";
import { reword } from "./wording.js";

const main = document.querySelector("main");
const PAGE = /^#(\/|\/train|\/models\/\w[\w.-]*(\/\w+)*)(\?[\w.=&%+*-]*)?$/;
const LIVE_REFRESH = 5000;
const BEHAVIOURS = {
  "[data-train]": trainForm,
  "[data-predict]": predictRow,
  "[data-predict-file]": predictFile,
  "[data-drift]": watchDrift,
  "[data-actuals]": addActuals,
  "[data-candidate]": offerCandidate,
  "[data-jobs]": watchJobs,
  "[data-watch-live]": watchLive,
  "[data-remedies]": offerAdvice,
  "[data-method]": (button) => (button.onclick = () => reporting(change(button.dataset, button.textContent))),
  "[data-download]": (button) => (button.onclick = () => reporting(download(button))),
  "[data-sign-in]": (button) => (button.onclick = () => signInAndShow()),
  "[data-forecast]": (form) => (form.onsubmit = askForecast),
  "[data-compare]": (form) => (form.onsubmit = compare),
};
let visit = new AbortController(); // Leaving a page stops its requests.

/** `news` says why the page was drawn anew. */
async function show({ focus = true, news = null } = {}) {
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
    reword(main);
  } catch (error) {
    if (signal.aborted) return;
    showTrouble(error);
  }
  main.ariaBusy = null;
  document.title = `${main.querySelector("[data-title]")?.dataset.title ?? main.querySelector("h1").textContent} · Fitline`;
  if (news) (main.querySelector("[data-news]") ?? main).appendChild(notice(news)).scrollIntoView({ block: "nearest" });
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

/** A finding's advice trains the next version of the one in view. */
function offerAdvice(place) {
  const { model, version } = place.closest("[data-version]").dataset;
  const take = (remedies) => reporting(takeAdvice(model, Number(version), remedies));
  place.append(remedyButton(JSON.parse(place.dataset.remedies), take));
}

/** A page that stays open to be watched must not go on calling its version live. */
async function watchLive({ dataset: { watchLive: name, live } }, signal) {
  while (!signal.aborted) {
    await pause(LIVE_REFRESH);
    const listed = document.hidden ? null : await callJson("GET", "models", { signal }).catch(() => null);
    const now = listed?.models.find((each) => each.name === name)?.live_version;
    if (listed && String(now ?? "") !== live) return show({ focus: false, news: now && `Version ${now} went live while this page was open.` });
  }
}

/** Promotes, rolls back or deletes, as the button says. */
async function change({ method, url, body, question, reason, then }, label) {
  if (!(await beAdmin("Changing a model needs the admin token."))) return;
  const dialog = document.querySelector("#confirm");
  dialog.querySelector("h2").textContent = question;
  dialog.querySelector("[data-reason]").replaceChildren(...prose(reason));
  dialog.querySelector(".primary").textContent = label;
  dialog.classList.toggle("danger", method === "DELETE");
  if (!(await answerOf(dialog))) return;
  try {
    await call(method, url, { body: body && JSON.parse(body) });
  } catch (error) {
    if (![404, 409].includes(error.status)) throw error;
    return show({ news: `Nothing was changed: this page was out of date, and now shows how things stand. ${error.message}` });
  }
  if (then) location.hash = then;
  else show();
}

function offerCandidate(form) {
  const { dataset, elements } = form;
  elements.percent.oninput = () => {
    const percent = numberIn(elements.percent);
    if (percent < 0 || percent > 100) elements.percent.setCustomValidity("Type a share from 0 to 100.");
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    const [version, percent, { held }] = [Number(elements.version.value), numberIn(elements.percent), elements.version.selectedOptions[0].dataset];
    const answers = percent ? `answer ${percent}% of the requests that name no version` : "answer none of them";
    const reason = `It will predict the live version's rows beside it, and ${answers}.${held ? ` It was held back. ${held}` : ""}`;
    const body = JSON.stringify({ version, percent });
    reporting(change({ method: "PUT", url: dataset.candidate, body, question: `Make version ${version} the candidate?`, reason }, "Try it"));
  };
}

async function download({ dataset }) {
  const asked = dataset.body ? { body: JSON.parse(dataset.body), accept: "text/csv" } : {};
  save((await call(asked.body ? "POST" : "GET", dataset.download, asked)).response, dataset.file);
}

function askForecast(event) {
  event.preventDefault();
  location.hash = `${event.target.dataset.forecast}?${new URLSearchParams(new FormData(event.target))}`;
}

function compare(event) {
  event.preventDefault();
  const { dataset, elements } = event.target;
  location.hash = `${dataset.compare}/${elements.first.value}/${elements.second.value}`;
}

document.querySelector("#account").onclick = () => {
  if (!access.role) return signInAndShow();
  token.set(null);
  forgetRows();
  show();
};
// A file that misses the drop zone would otherwise replace the console.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
addEventListener("stale", ({ detail }) => show({ focus: false, news: detail }));
addEventListener("hashchange", () => show().then(() => scrollTo(0, 0)));
show({ focus: false });
