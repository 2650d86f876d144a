// Training jobs: sending one, following it, and the list of those that run or have just ended.

import { beAdmin } from "./account.js";
import { call, callJson } from "./api.js";
import { element, isolated, pause, prose, tell } from "./elements.js";
import { bodyOf } from "./recipe.js";
import { offer } from "./remedies.js";

const QUEUE_PATIENCE = 15_000;
const MOST_ENDED = 3;
const RECENT = 86_400_000;
const SILENT = "The server is not answering. The job may still be running; trying again…";

const unsent = new Map(); // By id: jobs that the server has not listed, as their upload is under way or was refused.
const drafts = new Map(); // By job id: the file and options that this tab sent.
let errand = null;

export const isOpen = (job) => ["uploading", "queued", "running"].includes(job.state);

/** Trains the next version with a finding's advice, on the table that made this one. If the tab has lost it, the form asks. */
export async function takeAdvice(model, version, remedies) {
  const { jobs } = await callJson("GET", "jobs");
  const draft = drafts.get(jobs.find((job) => job.model === model && job.version === version)?.id);
  // "In any case" was said of that version, and is not assumed of the next.
  const pairs = draft?.pairs.filter(([option, value]) => option !== "promote" || value === "never");
  openForm(`#/train?name=${model}&from=${version}`, { file: draft?.file, pairs, remedies });
}

function openForm(address, filledIn) {
  errand = filledIn;
  if (location.hash === address) dispatchEvent(new Event("hashchange"));
  else location.hash = address;
}

export function takeErrand() {
  const taken = errand;
  errand = null;
  return taken;
}

/** The job has its id before the upload starts, so it can be cancelled even while a proxy holds the file. */
export async function send(model, file, pairs, show) {
  const { id } = await callJson("POST", "jobs/ids");
  const upload = new AbortController();
  const job = { id, model, file: file.name, state: "uploading", progress: 0, upload };
  unsent.set(id, job);
  drafts.set(id, { file, pairs });
  show(job);
  const onUpload = (progress) => show(Object.assign(job, { progress }));
  try {
    return await callJson("PUT", `jobs/ids/${id}`, { body: bodyOf(pairs, file, file.name), signal: upload.signal, onUpload });
  } catch (error) {
    const ended_at = new Date().toISOString();
    if (upload.signal.aborted) return Object.assign(job, { state: "cancelled", ended_at });
    // Perhaps only the answer was lost.
    const arrived = [0, 502, 504].includes(error.status) && (await callJson("GET", `jobs/${id}`).catch(() => null));
    if (arrived) return arrived;
    Object.assign(job, { state: "failed", error: error.message, remedies: error.remedies, ended_at });
    throw error;
  }
}

export async function cancel({ id }) {
  await call("DELETE", `jobs/ids/${id}`);
  unsent.get(id)?.upload.abort();
}

/** Resolves to the job as it ended. A poll that fails says nothing about the job. */
export async function follow(job, signal, show) {
  while (isOpen(job)) {
    show(job);
    await pause(job.silent ? 1500 : 300);
    job = await callJson("GET", `jobs/${job.id}`, { signal }).catch((error) => {
      if (signal.aborted || [401, 404].includes(error.status)) throw error;
      return { ...job, silent: true };
    });
  }
  return job;
}

/** Fills in a progress bar and the words beside it. */
export function showProgress(place, job) {
  const [bar, stage] = [place.querySelector("progress"), place.querySelector("[role=status]")];
  const waiting = Date.now() - Date.parse(job.created_at) < QUEUE_PATIENCE ? "Waiting for the trainer" : "Still waiting. Is fitline worker running?";
  const doing = job.state === "queued" ? waiting : (job.stage ?? job.state).replace(/^./, (first) => first.toUpperCase());
  const words = job.silent ? SILENT : doing;
  if (stage.textContent !== words) stage.textContent = words;
  if (job.state === "queued") bar.removeAttribute("value");
  else bar.value = job.progress;
}

export async function watchJobs(panel, signal) {
  const rows = new Map();
  let listed = [];
  while (!signal.aborted) {
    if (!document.hidden) {
      listed = await callJson("GET", "jobs", { signal }).then(({ jobs }) => jobs, () => listed.map((job) => ({ ...job, silent: true })));
    }
    if (signal.aborted) return;
    for (const job of listed) unsent.delete(job.id);
    const all = [...listed, ...unsent.values()].sort((a, b) => (a.id < b.id ? 1 : -1));
    const ended = all.filter((job) => Date.now() - Date.parse(job.ended_at) < RECENT);
    showJobs(panel, rows, [...all.filter(isOpen), ...ended.filter((job, at) => at < MOST_ENDED || job.state === "failed")]);
    await pause(all.some(isOpen) ? 700 : 10_000);
  }
}

/** A row is made anew only when its job ends, so that its Cancel button keeps the focus. */
function showJobs(panel, rows, jobs) {
  const list = panel.querySelector("ul");
  const shown = jobs.map((job) => {
    const before = rows.get(job.id);
    if (!before || before.open !== isOpen(job)) rows.set(job.id, { open: isOpen(job), row: rowOf(panel, job) });
    if (before?.open && job.state === "succeeded" && "refreshes" in panel.dataset) dispatchEvent(new Event("stale"));
    const { row } = rows.get(job.id);
    if (isOpen(job)) showProgress(row, job);
    return row;
  });
  if (shown.length !== list.children.length || shown.some((row, index) => row !== list.children[index])) list.replaceChildren(...shown);
  panel.hidden = !jobs.length;
}

function rowOf(panel, job) {
  const row = panel.querySelector("template").content.firstElementChild.cloneNode(true);
  const [name, working, outcome] = row.children;
  name.append(element("strong", "", job.model), " from ", isolated(job.file));
  if (isOpen(job)) {
    working.querySelector("button").onclick = async () => {
      if (await beAdmin("Cancelling needs the admin token.")) await cancel(job).catch((error) => tell(outcome, error));
    };
    return row;
  }
  working.remove();
  const [standing, tone] = job.held ? ["held", "warn"] : [job.state, { succeeded: "good", failed: "bad" }[job.state]];
  outcome.append(element("span", `badge ${tone ?? ""}`, standing), " ");
  if (job.version) {
    const link = Object.assign(element("a", "", `Version ${job.version}`), { href: `#/models/${job.model}/versions/${job.version}` });
    outcome.append(link, job.live ? " went live." : " was stored, and did not go live. ");
  }
  outcome.append(...prose(job.error ?? job.held ?? (job.version ? "" : "Nothing was stored.")));
  const draft = drafts.get(job.id);
  if (draft) offer(outcome, job.remedies, (remedies) => openForm("#/train", { ...draft, remedies }));
  return row;
}
