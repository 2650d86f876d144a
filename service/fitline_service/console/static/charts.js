// Draws the figures of pictures/figure.py with Chart.js. A report inlines this file, so it imports nothing.

const DAY = 86_400_000;
const drawn = new Map(); // Each <figure>'s chart.

/** As the server spells numbers: `digits` significant digits, and all those before the point. */
export function spell(value, digits = 4) {
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size < 1e-5 || size >= 1e12) return Number(value.toPrecision(digits)).toExponential();
  const decimals = Math.max(0, digits - 1 - Math.floor(Math.log10(size)));
  return value.toLocaleString("en-US", { maximumFractionDigits: decimals });
}

/** With the digits that show two of `spread`'s, as `wording.beside` does. */
export function spellBeside(value, spread) {
  const more = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(spread));
  return spell(value, Number.isFinite(more) ? Math.min(12, Math.max(4, more + 2)) : 4);
}

/** Draws every figure under `root`, and lets go of those that have left the page. */
export function drawFigures(root) {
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
  const labels = figure.series.map((series) => series.label);
  const few = figure.series.flatMap((series) => (series.mark === "points" ? series.x : [])).length <= 60;
  const x = scaleOf({ ...figure.x, span: figure.x.span ?? spanOf(figure, "x", 0.03) }, small);
  const y = figure.y.kind === "category" ? levelScale(figure.y, element) : scaleOf(figure.y, small);
  const plugins = { mesh: () => solid(figure, element.querySelector("[data-turn]")), heat: () => heat(figure.series[0]) };
  const chart = new Chart(element.querySelector("canvas"), {
    type: "scatter",
    data: { datasets: figure.series.flatMap((series) => datasetsOf(series, few)) },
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
              item.text && datasets.findIndex((each) => each.label === item.text) === item.datasetIndex,
          },
        },
        tooltip: {
          displayColors: false,
          filter: (item, index) => index === 0 && !["rings", "spread"].includes(item.dataset.series.mark),
          callbacks: { title: (items) => items[0]?.dataset.label, label: (item) => describe(figure, item) },
        },
      },
    },
    plugins: figure.z ? [plugins[figure.series[0].mark]()] : [],
  });
  drawn.set(element, chart);
}

function property(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** Users' text, cut short, and in isolates so that right-to-left words cannot reorder their neighbours. */
function isolated(text, most = 40) {
  const letters = [...text.replace(/\p{Cc}|[\u202a-\u202e\u2066-\u2069]/gu, " ")];
  return `\u2068${letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : letters.join("")}\u2069`;
}

function datasetsOf(series, few) {
  const palette = property("palette").split(/\s+/);
  const grouped = typeof series.tone === "number";
  const colour = grouped ? palette[series.tone % palette.length] : property(series.tone);
  const pairs = (heights) => series.x.map((x, index) => ({ x: x ?? NaN, y: heights[index] ?? NaN }));
  const line = { showLine: true, pointRadius: 0, pointHoverRadius: 3, pointStyle: "line", borderWidth: 2.5 };
  if (grouped && series.tone >= palette.length) line.borderDash = series.tone < 2 * palette.length ? [9, 3] : [2, 3];
  const looks = {
    points: { pointRadius: few ? 4 : 2.5, borderWidth: 0, backgroundColor: colour + (few ? "cc" : "88"), order: 3 },
    crosses: { pointStyle: "crossRot", pointRadius: 5, borderWidth: 2, order: 2 },
    diamonds: { pointStyle: "rectRot", pointRadius: 7, pointHoverRadius: 8, borderColor: property("card") },
    line,
    thread: { ...line, borderWidth: 1.25, order: 2 },
    ranges: { ...line, borderWidth: 16, borderColor: `${colour}30`, pointStyle: "rect", backgroundColor: `${colour}30`, order: 4 },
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
        series.trail && dataIndex === dataset.step ? 5.5 : series.x.length <= 40 ? 3 : 0,
    },
  };
  const dataset = {
    series,
    label: series.label && isolated(series.label, 32),
    data: pairs(series.y),
    borderColor: colour,
    backgroundColor: colour,
    yAxisID: "y",
    order: 1,
    ...looks[series.mark],
  };
  if (series.trail) {
    // The steps still to come stay in place, faintly, so that the axes hold still.
    dataset.segment = { borderColor: (at) => (at.p1DataIndex > dataset.step ? `${colour}38` : colour) };
    dataset.pointBackgroundColor = (at) => (at.dataIndex > dataset.step ? `${colour}38` : colour);
    dataset.pointBorderWidth = 0;
  }
  return series.mark === "band" ? [dataset, { ...dataset, data: pairs(series.z), fill: "-1" }] : [dataset];
}

function valueOn(axis, value, digits = 6) {
  if (axis.kind === "category") return isolated(axis.labels[Math.round(value)] ?? "");
  if (axis.kind === "month") return new Date(value * DAY).toLocaleDateString("en-US", { timeZone: "UTC", month: "long", day: "numeric" });
  if (axis.kind !== "date") return spell(value, digits);
  return new Date(value * DAY).toISOString().replace(/T00:00:00.000Z|\.\d+Z/, "").replace("T", " ");
}

function describe(figure, { dataset: { series }, dataIndex, raw }) {
  const values = figure.z ? { x: series.x[dataIndex], y: series.y[dataIndex], z: series.z[dataIndex] } : raw;
  return Object.entries(values).map(([key, value]) => `${isolated(figure[key].title)}: ${valueOn(figure[key], value)}`);
}

function spanOf(figure, key, margin = 0) {
  const values = figure.series.flatMap((series) => series[key]).filter((value) => value !== null);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const room = high > low ? margin * (high - low) : Math.abs(high) / 10 || 1;
  return [low - room, high + room];
}

function scaleOf(axis, small) {
  const scale = {
    type: axis.kind === "log" ? "logarithmic" : "linear",
    min: axis.span?.[0],
    max: axis.span?.[1],
    title: { display: !small, text: isolated(axis.title, 44) },
    border: { display: false },
    grid: { tickLength: 6, tickColor: "transparent" },
    ticks: { maxTicksLimit: small ? 6 : 8, maxRotation: 0, autoSkipPadding: 12, includeBounds: false, callback: numberTick },
  };
  if (axis.kind === "integer") scale.ticks.precision = 0;
  if (axis.kind === "log") scale.afterBuildTicks = logTicks;
  if (axis.kind === "date" || axis.kind === "month") {
    scale.afterBuildTicks = (built) => dateTicks(built, axis.kind === "date");
    scale.ticks.callback = (value, index, ticks) => ticks[index].text ?? valueOn(axis, value);
  }
  if (axis.kind === "category") {
    Object.assign(scale, { min: -0.5, max: axis.labels.length - 0.5, grid: { display: false } });
    scale.afterBuildTicks = (built) => (built.ticks = axis.labels.map((_, value) => ({ value })));
    scale.ticks = { maxRotation: 0, callback: (value) => isolated(axis.labels[value]) };
  }
  return scale;
}

/** Levels down the side, each on as many lines as its name needs. The picture grows to hold them. */
function levelScale(axis, element) {
  const width = Math.max(14, Math.floor(element.clientWidth / 18));
  const lines = axis.labels.map((label) => (label.match(new RegExp(`.{1,${width}}(?=\\s|$)|.{1,${width}}`, "gu")) ?? []).slice(0, 4));
  const tallest = Math.max(...lines.map((each) => each.length));
  element.querySelector(".plot").style.minHeight = `${90 + lines.length * (8 + 15 * tallest)}px`;
  const scale = scaleOf(axis, true);
  scale.ticks = { autoSkip: false, callback: (value) => lines[value].map((line) => isolated(line.trim(), width)) };
  return { ...scale, reverse: true };
}

/** A plugin that paints a square grid of tiles, deeper where the value is higher. */
function heat({ x, y, z }) {
  const [low, high, side] = [Math.min(...z), Math.max(...z), Math.sqrt(z.length)];
  return {
    id: "heat",
    beforeDatasetsDraw({ ctx, scales, chartArea }) {
      const [width, height] = [chartArea.width / side, chartArea.height / side];
      const [pale, deep] = [property("well"), property("fit")];
      ctx.save();
      z.forEach((value, at) => {
        ctx.fillStyle = `color-mix(in oklab, ${deep} ${(100 * (value - low)) / (high - low) || 0}%, ${pale})`;
        ctx.fillRect(scales.x.getPixelForValue(x[at]) - width / 2, scales.y.getPixelForValue(y[at]) - height / 2, width + 1, height + 1);
      });
      ctx.restore();
    },
  };
}

/** Short, but with enough digits to tell a tick from its neighbour. */
function numberTick(value, index, ticks) {
  const gap = Math.abs((ticks[index + 1] ?? ticks[index - 1] ?? { value: 0 }).value - value) || 1;
  const digits = Math.min(15, Math.max(3, Math.ceil(Math.log10(Math.abs(value) / gap)) + 2));
  const largest = Math.max(Math.abs(ticks[0].value), Math.abs(ticks.at(-1).value));
  if (largest < 1e4) return spell(value, digits).replace(",", ""); // It may be a year.
  if (Math.abs(value) < 1 || Math.abs(value) >= 1e15) return spell(value, digits);
  return value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: digits });
}

function logTicks(scale) {
  const [low, high] = [Math.ceil(Math.log10(scale.min)), Math.floor(Math.log10(scale.max))];
  const step = Math.ceil((high - low + 1) / 6);
  if (high > low) scale.ticks = steps(low, high, step).map((power) => ({ value: 10 ** power }));
}

/** On the first of a month or a year, when the axis is long enough for that. */
function dateTicks(scale, withYear) {
  const [first, last] = [scale.min, scale.max].map((days) => new Date(days * DAY));
  const [low, high] = [first, last].map((date) => date.getUTCFullYear() * 12 + date.getUTCMonth());
  if (high - low < 3) return;
  const step = [1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200].find((each) => (high - low) / each <= 6) ?? 12000;
  scale.ticks = steps(Math.ceil((low + 1) / step) * step, high, step).map((month) => {
    const date = new Date(new Date(0).setUTCFullYear(0, month));
    const text = date.toLocaleDateString("en-US", { timeZone: "UTC", year: withYear ? "numeric" : undefined, month: step < 12 ? "short" : undefined });
    return { value: date / DAY, text };
  });
}

function steps(low, high, step) {
  return Array.from({ length: Math.floor((high - low) / step) + 1 }, (_, index) => low + index * step);
}

/** A plugin for three axes. It projects the points for Chart.js, and draws the box and surface behind them. */
function solid(figure, slider) {
  const keys = ["x", "y", "z"];
  const ranges = keys.map((key) => spanOf(figure, key));
  const inBox = (series, index) =>
    keys.map((key, axis) => (2 * (series[key][index] - ranges[axis][0])) / (ranges[axis][1] - ranges[axis][0]) - 1);
  const project = ([x, y, z]) => {
    const turn = (slider.value * Math.PI) / 180;
    const depth = x * Math.sin(turn) + y * Math.cos(turn);
    return { x: x * Math.cos(turn) - y * Math.sin(turn), y: 0.36 * depth + 0.85 * z };
  };
  const least = (corners, measure) => corners.reduce((best, each) => (measure(each) < measure(best) ? each : best));

  return {
    id: "solid",
    beforeInit(chart) {
      chart.options.scales = { x: { display: false, min: -2.1, max: 1.8 }, y: { display: false, min: -1.55, max: 1.45 } };
      slider.oninput = () => chart.update();
    },
    beforeUpdate(chart) {
      for (const dataset of chart.data.datasets) {
        dataset.data = dataset.series.x.map((_, index) => project(inBox(dataset.series, index)));
      }
    },
    beforeDatasetsDraw({ ctx, scales, width }) {
      const pixel = (place) => keys.slice(0, 2).map((key) => scales[key].getPixelForValue(project(place)[key]));
      const outline = (corners, stroke, fill = "transparent") => {
        ctx.beginPath();
        for (const corner of corners) ctx.lineTo(...pixel(corner));
        ctx.closePath();
        Object.assign(ctx, { strokeStyle: stroke, fillStyle: fill, lineWidth: 1 });
        ctx.fill();
        ctx.stroke();
      };
      const write = (text, place, align, weight = 400, drop = 0) => {
        const [x, y] = pixel(place);
        Object.assign(ctx, { fillStyle: property("muted"), textAlign: "left", textBaseline: "middle" });
        ctx.font = `${weight} 12px ${Chart.defaults.font.family}`;
        const length = ctx.measureText(text).width;
        const start = x + { left: 6, center: -length / 2, right: -length - 6 }[align];
        ctx.fillText(text, Math.max(0, Math.min(start, width - length)), y + drop);
      };
      /** The text and place of the round value nearest to `near`. */
      const tick = (axis, near) => {
        const [low, high] = ranges[axis];
        const power = 10 ** Math.floor(Math.log10((high - low) / 5));
        const step = power * [5, 2, 1].find((each) => each === 1 || each * power <= (high - low) / 5);
        const value = step * Math.round((low + ((near + 1) / 2) * (high - low)) / step);
        return [valueOn(figure[keys[axis]], value, 12), (2 * (value - low)) / (high - low) - 1];
      };

      ctx.save();
      const floor = [[-1, -1, -1], [1, -1, -1], [1, 1, -1], [-1, 1, -1]];
      const [nearX, nearY] = least(floor, (corner) => project(corner).y);
      const [leftX, leftY] = least(floor, (corner) => project(corner).x);
      outline(floor, property("edge"), property("well"));
      outline([[-nearX, -1, -1], [-nearX, 1, -1], [-nearX, 1, 1], [-nearX, -1, 1]], property("line"));
      outline([[-1, -nearY, -1], [1, -nearY, -1], [1, -nearY, 1], [-1, -nearY, 1]], property("line"));
      [(at) => [at, nearY, -1], (at) => [nearX, at, -1]].forEach((edge, axis) => {
        const align = project(edge(0)).x < 0 ? "right" : "left";
        for (const [text, at] of [-0.75, 0.75].map((near) => tick(axis, near))) write(text, edge(at), align, 400, 10);
        write(isolated(figure[keys[axis]].title, 20), edge(0), align, 700, 14);
      });
      for (const [text, at] of [-0.7, 0, 0.7].map((near) => tick(2, near))) write(text, [leftX, leftY, at], "right");
      write(isolated(figure.z.title, 20), [leftX, leftY, 1], "center", 700, -12);

      const [mesh] = figure.series;
      const side = Math.sqrt(mesh.x.length);
      for (let at = 0; at < side * (side - 1); at++) {
        const corners = [at, at + 1, at + side + 1, at + side].map((index) => inBox(mesh, index));
        if ((at + 1) % side) outline(corners, `${property("fit")}70`, `${property("fit")}26`);
      }
      ctx.restore();
    },
  };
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
        const { frames } = dataset.series;
        dataset.step = step;
        // Where levels run down the side, it is x that moves.
        const [fixed, moving] = chart.options.scales.y.reverse ? ["y", "x"] : ["x", "y"];
        if (frames) dataset.data = frames[step].map((value, index) => ({ [fixed]: dataset.series[fixed][index], [moving]: value ?? NaN }));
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
