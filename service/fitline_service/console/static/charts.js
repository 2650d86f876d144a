// Draws the figures of pictures/figure.py with Chart.js.
// A report joins this file and those that it imports into one script, so their names must not clash.

import { isolated, levelScale, scaleOf, spanOf, valueOn } from "./axes.js";
import { heat, property, solid } from "./surfaces.js";
import { fitTables } from "./tables.js";

const drawn = new Map(); // Each <figure>'s chart.

/** Draws every figure under `root`, once the tables have their shape, and lets go of those that have left the page. */
export function drawFigures(root) {
  fitTables();
  for (const chart of drawn.values()) chart.destroy();
  drawn.clear();
  Chart.defaults.color = property("muted");
  Chart.defaults.borderColor = property("line");
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  for (const element of root.querySelectorAll("figure:has(canvas)")) draw(element);
  for (const section of root.querySelectorAll("[data-replay]")) replay(section);
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawFigures(document));
for (const type of ["beforeprint", "afterprint"]) {
  addEventListener(type, () => {
    document.documentElement.classList.toggle("printing", type === "beforeprint");
    drawFigures(document);
  });
}

function draw(element) {
  const figure = JSON.parse(element.querySelector("script").textContent);
  const small = element.matches(".multiples:not(.large) > *");
  const labels = figure.layers.map((layer) => layer.label);
  const few = figure.layers.flatMap((layer) => (layer.mark === "points" ? layer.x : [])).length <= 60;
  const x = scaleOf({ ...figure.x, span: figure.x.span ?? spanOf(figure, "x", 0.03) }, small);
  const y = figure.y.kind === "category" ? levelScale(figure.y, element) : scaleOf(figure.y, small);
  const plugins = { mesh: () => solid(figure, element.querySelector("[data-turn]")), heat: () => heat(figure.layers[0]) };
  const chart = new Chart(element.querySelector("canvas"), {
    type: "scatter",
    data: { datasets: figure.layers.flatMap((layer) => datasetsOf(layer, few)) },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "nearest", intersect: false },
      scales: { x, y, foot: { axis: "y", display: false, min: 0, max: 6 } },
      plugins: {
        legend: {
          display: labels.some(Boolean),
          position: "top",
          align: "end",
          onClick: null,
          labels: {
            usePointStyle: true,
            boxHeight: 7,
            sort: (a, b) => a.datasetIndex - b.datasetIndex,
            filter: (item, { datasets }) =>
              item.text && datasets.findIndex(({ layer }) => layer.label === datasets[item.datasetIndex].layer.label) === item.datasetIndex,
          },
        },
        tooltip: {
          displayColors: false,
          filter: ({ dataset: { layer }, dataIndex }, index) =>
            index === 0 && !["rings", "spread"].includes(layer.mark) && layer.z?.[dataIndex] !== null,
          callbacks: { title: (items) => items[0]?.dataset.label, label: (item) => describe(figure, item) },
        },
      },
    },
    plugins: figure.z ? [plugins[figure.layers[0].mark]()] : [],
  });
  drawn.set(element, chart);
}

function datasetsOf(layer, few) {
  const palette = property("palette").split(/\s+/);
  const grouped = typeof layer.tone === "number";
  const colour = grouped ? palette[layer.tone % palette.length] : property(layer.tone);
  const pairs = (heights) => layer.x.map((x, index) => ({ x: x ?? NaN, y: heights[index] ?? NaN }));
  const line = { showLine: true, pointRadius: 0, pointHoverRadius: 3, pointStyle: "line", borderWidth: 2.5 };
  if (grouped && layer.tone >= palette.length) line.borderDash = layer.tone < 2 * palette.length ? [9, 3] : [2, 3];
  const looks = {
    points: { pointRadius: few ? 4 : 2.5, borderWidth: 0, backgroundColor: colour + (few ? "cc" : "88"), order: 3 },
    crosses: { pointStyle: "crossRot", pointRadius: 5, borderWidth: 2, order: 0 },
    diamonds: { pointStyle: "rectRot", pointRadius: 7, pointHoverRadius: 8, borderColor: property("card") },
    line,
    thread: { ...line, borderWidth: 1.25, order: 2 },
    ranges: { ...line, borderWidth: 16, pointBorderWidth: 0, borderColor: `${colour}30`, pointStyle: "rect", backgroundColor: `${colour}30`, order: 4 },
    spread: { ...line, yAxisID: "foot", fill: "origin", borderWidth: 0, pointHoverRadius: 0, backgroundColor: `${colour}48`, order: 5 },
    heat: { pointRadius: 0, pointHoverRadius: 3 },
    dashes: { ...line, borderWidth: 1.75, borderDash: [6, 4] },
    rings: { ...line, borderWidth: 1, pointHoverRadius: 0, order: 4 },
    mesh: { pointRadius: 0, pointHoverRadius: 4, pointStyle: "rect", backgroundColor: `${colour}40` },
    band: { ...line, borderWidth: 0, pointStyle: "rect", backgroundColor: `${colour}24`, order: 4 },
    path: {
      ...line,
      borderWidth: 2,
      pointStyle: "circle",
      pointRadius: ({ dataIndex, dataset }) =>
        layer.trail && dataIndex === dataset.step ? 5.5 : layer.x.length <= 40 ? 3 : 0,
    },
  };
  const dataset = {
    layer,
    label: layer.label && isolated(layer.label, 32),
    data: pairs(layer.y),
    borderColor: colour,
    backgroundColor: colour,
    yAxisID: "y",
    order: 1,
    ...looks[layer.mark],
  };
  if (layer.trail) {
    // The steps still to come stay in place, faintly, so that the axes hold still.
    dataset.segment = { borderColor: (at) => (at.p1DataIndex > dataset.step ? `${colour}38` : colour) };
    dataset.pointBackgroundColor = (at) => (at.dataIndex > dataset.step ? `${colour}38` : colour);
    dataset.pointBorderWidth = 0;
  }
  return layer.mark === "band" ? [dataset, { ...dataset, data: pairs(layer.z), fill: "-1" }] : [dataset];
}

function describe(figure, { dataset: { layer }, dataIndex, raw }) {
  const values = figure.z ? { x: layer.x[dataIndex], y: layer.y[dataIndex], z: layer.z[dataIndex] } : raw;
  return Object.entries(values).map(([key, value]) => `${isolated(figure[key].title)}: ${valueOn(figure[key], value)}`);
}

function replay(section) {
  const readouts = JSON.parse(section.dataset.replay);
  const [button, slider, output] = section.querySelector(".player").children;
  let timer = null;

  const show = () => {
    const step = slider.valueAsNumber;
    output.textContent = slider.ariaValueText = readouts[step];
    for (const element of section.querySelectorAll("figure")) {
      const chart = drawn.get(element);
      for (const dataset of chart?.data.datasets ?? []) {
        const { frames } = dataset.layer;
        dataset.step = step;
        // Where levels run down the side, it is x that moves.
        const [fixed, moving] = chart.options.scales.y.reverse ? ["y", "x"] : ["x", "y"];
        if (frames) dataset.data = frames[step].map((value, index) => ({ [fixed]: dataset.layer[fixed][index], [moving]: value ?? NaN }));
      }
      chart?.update();
    }
  };
  const pause = () => {
    clearInterval(timer);
    [timer, button.textContent] = [null, "Play"];
  };
  const advance = () => {
    slider.stepUp();
    show();
    if (slider.value === slider.max) pause();
  };

  slider.oninput = () => {
    pause();
    show();
  };
  button.onclick = () => {
    if (timer) return pause();
    if (slider.value === slider.max) slider.value = 0;
    show();
    [timer, button.textContent] = [setInterval(advance, Math.min(900, 6000 / readouts.length)), "Pause"];
  };
  show();
}
