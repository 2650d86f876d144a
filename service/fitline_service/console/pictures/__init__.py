"""What the pages draw, worked out here as plain data. `static/charts.js` only puts it on a canvas."""
