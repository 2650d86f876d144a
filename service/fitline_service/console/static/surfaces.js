// Plugins that paint a prediction over two features.

import { isolated, spanOf, valueOn } from "./axes.js";

export function property(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** A plugin that paints a square grid of tiles, deeper where the value is higher. */
export function heat({ x, y, z }) {
  const known = z.filter((value) => value !== null);
  const [low, high, side] = [Math.min(...known), Math.max(...known), Math.sqrt(z.length)];
  return {
    id: "heat",
    beforeDatasetsDraw({ ctx, scales, chartArea }) {
      const [width, height] = [chartArea.width / side, chartArea.height / side];
      const [pale, deep] = [property("well"), property("fit")];
      ctx.save();
      z.forEach((value, at) => {
        if (value === null) return;
        ctx.fillStyle = `color-mix(in oklab, ${deep} ${10 + ((90 * (value - low)) / (high - low) || 0)}%, ${pale})`;
        ctx.fillRect(scales.x.getPixelForValue(x[at]) - width / 2, scales.y.getPixelForValue(y[at]) - height / 2, width + 1, height + 1);
      });
      ctx.restore();
    },
  };
}

/** A plugin for three axes. It projects the points for Chart.js, and draws the box and surface behind them. */
export function solid(figure, slider) {
  const keys = ["x", "y", "z"];
  const ranges = keys.map((key) => spanOf(figure, key));
  const inBox = (layer, index) =>
    keys.map((key, axis) => (2 * (layer[key][index] - ranges[axis][0])) / (ranges[axis][1] - ranges[axis][0]) - 1);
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
        dataset.data = dataset.layer.x.map((_, index) => project(inBox(dataset.layer, index)));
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

      const [mesh] = figure.layers;
      const side = Math.sqrt(mesh.x.length);
      for (let at = 0; at < side * (side - 1); at++) {
        const corners = [at, at + 1, at + side + 1, at + side].map((index) => inBox(mesh, index));
        if ((at + 1) % side) outline(corners, `${property("fit")}70`, `${property("fit")}26`);
      }
      ctx.restore();
    },
  };
}
