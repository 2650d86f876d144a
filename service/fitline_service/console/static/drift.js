// The drift panel, which shows what GET /models/NAME/drift answers.

import { callJson } from "./api.js";
import { element, isolated, pause, prose, tell } from "./elements.js";
import { fitTables } from "./tables.js";

const REFRESH = 5000;

export async function watchDrift(panel, signal) {
  while (!signal.aborted) {
    try {
      if (!document.hidden) show(panel, await callJson("GET", panel.dataset.drift, { signal }));
    } catch (error) {
      stand(panel.querySelector("[data-standing]"), "unknown", "warn");
      tell(panel.querySelector("[data-message]"), error);
    }
    await pause(REFRESH);
  }
}

function stand(badge, words, tone = "") {
  Object.assign(badge, { textContent: words, className: `badge ${tone}` });
}

function show(panel, drift) {
  const [standing, message] = [panel.querySelector("[data-standing]"), panel.querySelector("[data-message]")];
  if (!drift.enabled) stand(standing, "off");
  else if (drift.refused.notable) stand(standing, "refusing rows", "bad");
  else if (!drift.enough_rows) stand(standing, "too few rows");
  else judge(standing, drift.drifted);
  if (message.textContent !== drift.message) message.replaceChildren(...prose(drift.message));

  panel.querySelector(".scroll").hidden = !drift.enough_rows;
  if (!drift.enough_rows) return;
  const excess = ({ psi, threshold }) => psi / threshold || 0;
  const row = (label, verdict) => {
    const made = panel.querySelector("template").content.firstElementChild.cloneNode(true);
    made.cells[0].append(label);
    if (verdict.drifted && verdict.change) {
      const arrow = { up: "↑ ", down: "↓ " }[verdict.change.direction] ?? "";
      made.cells[0].append(element("small", "", arrow, ...prose(verdict.change.message)));
    }
    made.querySelector("svg").classList.toggle("alert", verdict.drifted);
    made.querySelector("rect:not(.track)").setAttribute("width", `${Math.min(100, 50 * excess(verdict))}%`);
    made.cells[2].append(verdict.psi?.toFixed(3) ?? "–");
    made.cells[3].append(verdict.threshold?.toFixed(3) ?? "–");
    judge(made.querySelector(".badge"), verdict.drifted);
    return made;
  };
  const features = Object.entries(drift.features).sort(([, a], [, b]) => excess(b) - excess(a));
  panel.querySelector("tbody").replaceChildren(
    row(element("strong", "", "The predictions"), drift.prediction),
    ...features.map(([name, verdict]) => row(isolated(name), verdict)),
  );
  fitTables();
}

function judge(badge, drifted) {
  stand(badge, drifted ? "drifted" : "steady", drifted ? "bad" : "good");
}
