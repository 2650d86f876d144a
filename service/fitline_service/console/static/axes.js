// How a figure's numbers and names are spelt, and its scales.

const DAY = 86_400_000;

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

/** Users' text, cut short, and in isolates so that right-to-left words cannot reorder their neighbours. */
export function isolated(text, most = 40) {
  const letters = [...text.replace(/\p{Cc}|[\u202a-\u202e\u2066-\u2069]/gu, " ")];
  // Long names often differ only at their ends, so the middle is what goes.
  if (letters.length > most) letters.splice(most / 2, letters.length - most + 1, "…");
  return `\u2068${letters.join("")}\u2069`;
}

export function valueOn(axis, value, digits = 6) {
  if (axis.kind === "category") return isolated(axis.labels[Math.round(value)] ?? "");
  if (axis.kind === "month") return new Date(value * DAY).toLocaleDateString("en-US", { timeZone: "UTC", month: "long", day: "numeric" });
  if (axis.kind !== "date") return spell(value, digits);
  return new Date(value * DAY).toISOString().replace(/T00:00:00.000Z|\.\d+Z/, "").replace("T", " ");
}

export function spanOf(figure, key, margin = 0) {
  const values = figure.layers.flatMap((layer) => layer[key]).filter((value) => value !== null);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const room = high > low ? margin * (high - low) : Math.abs(high) / 10 || 1;
  return [low - room, high + room];
}

export function scaleOf(axis, small) {
  const scale = {
    type: axis.kind === "log" ? "logarithmic" : "linear",
    min: axis.span?.[0],
    max: axis.span?.[1],
    title: { display: !small, text: isolated(axis.title, 44) },
    border: { display: false },
    grid: { tickLength: 6, tickColor: "transparent" },
    ticks: { maxTicksLimit: 8, maxRotation: 0, autoSkipPadding: 12, includeBounds: false, callback: numberTick },
  };
  if (axis.kind === "integer" || (axis.kind === "date" && scale.max - scale.min >= 3)) scale.ticks.precision = 0;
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
export function levelScale(axis, element) {
  const width = Math.max(14, Math.floor(element.clientWidth / 18));
  const lines = axis.labels.map((label) => (label.match(new RegExp(`.{1,${width}}(?=\\s|$)|.{1,${width}}`, "gu")) ?? []).slice(0, 4));
  const tallest = Math.max(...lines.map((each) => each.length));
  element.querySelector(".plot").style.minHeight = `${90 + lines.length * (8 + 15 * tallest)}px`;
  const scale = scaleOf(axis, true);
  scale.ticks = { autoSkip: false, callback: (value) => lines[value].map((line) => isolated(line.trim(), width)) };
  return { ...scale, reverse: true };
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
