"""Works out what the pages draw, as plain data. `static/charts.js` only puts it on a canvas."""
