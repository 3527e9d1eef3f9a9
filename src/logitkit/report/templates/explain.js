// Draws each step of the descents over three charts whose axes are already in the page.
"use strict";
const byId = (id) => document.getElementById(id);
const { layout, held, mean, sd, frames, runs } = JSON.parse(byId("lesson").textContent);
const slider = byId("step");
const tableRows = [...byId("runs").tBodies[0].rows];

function place(chart, [x, y]) {
  const [x0, x1, y0, y1, left, right, bottom, top] = frames[chart];
  return [left + ((x - x0) / (x1 - x0)) * (right - left), bottom + ((y - y0) / (y1 - y0)) * (top - bottom)];
}

function add(chart, tag, attributes) {
  const shape = document.createElementNS(byId(chart).namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  byId(chart).append(shape);
}

function line(chart, points, stroke, width, dashes = "none") {
  const placed = points.map((point) => place(chart, point).map((v) => v.toFixed(1)));
  add(chart, "polyline", { points: placed.join(" "), stroke, "stroke-width": width, "stroke-dasharray": dashes });
}

function dot(chart, point, fill) {
  const [cx, cy] = place(chart, point);
  add(chart, "circle", { cx, cy, r: 4, fill, stroke: "white" });
}

// Theta is for standardised columns, and the values are as given.
function probability([intercept, ...slopes], values) {
  const z = slopes.reduce((sum, slope, j) => sum + (slope * (values[j] - mean[j])) / sd[j], intercept);
  return 1 / (1 + Math.exp(-z));
}

function curve(theta, others) {
  const [x0, x1] = frames.fit;
  return Array.from({ length: 161 }, (_, i) => {
    const x = x0 + ((x1 - x0) * i) / 160;
    return [x, probability(theta, [x, ...others])];
  });
}

// The line along which the log odds are z.
function boundary([intercept, a, b], z) {
  const length = Math.hypot(a, b);
  if (!length) return [];
  const distance = (z - intercept) / length;
  return [-150, 150].map((along) => [
    mean[0] + (sd[0] * (distance * a - along * b)) / length,
    mean[1] + (sd[1] * (distance * b + along * a)) / length,
  ]);
}

// `held` has each group's values or, for each curve, the second feature's.
function drawFit(theta, colour, wild) {
  const width = wild ? 1 : 2.2;
  if (layout === "groups") {
    held.forEach((values, i) => {
      const p = probability(theta, values);
      line("fit", [[i - 0.3, p], [i + 0.3, p]], colour, width);
    });
  } else if (layout === "curves") {
    held.forEach((others, i) => line("fit", curve(theta, others), colour, width, i ? "5 4" : "none"));
  } else {
    line("fit", boundary(theta, 0), colour, width);
    for (const z of [-Math.log(3), Math.log(3)]) line("fit", boundary(theta, z), colour, width / 3, "3 3");
  }
}

function draw() {
  const step = slider.valueAsNumber;
  byId("shown").value = step;
  for (const chart of Object.keys(frames)) byId(chart).replaceChildren();
  line("history", [[step, frames.history[2]], [step, frames.history[3]]], "#7b8794", 1);
  // The wildest run goes underneath.
  for (const [index, { colour, wild, thetas, costs }] of [...runs.entries()].reverse()) {
    const row = tableRows[index];
    [costs[step], ...thetas[step]].forEach((value, column) => {
      row.cells[column + 1].textContent = value.toFixed(column ? 2 : 4).replace(/^-(?=[0.]*$)/, "").replace("-", "−");
    });
    if (!row.querySelector("input").checked) continue;
    const path = thetas.slice(0, step + 1).map((theta) => theta.slice(-2));
    drawFit(thetas[step], colour, wild);
    line("surface", path, colour, wild ? 0.6 : 2);
    dot("surface", path[step], colour);
    dot("history", [step, costs[step]], colour);
  }
}

let timer = null;
function setPlaying(playing) {
  clearInterval(timer);
  timer = playing ? setInterval(advance, 110) : null;
  byId("play").textContent = playing ? "Pause" : "Play";
}

function advance() {
  slider.stepUp();
  draw();
  if (slider.value === slider.max) setPlaying(false);
}

byId("play").addEventListener("click", () => {
  if (timer === null && slider.value === slider.max) slider.value = 0;
  setPlaying(timer === null);
});
slider.addEventListener("input", () => {
  setPlaying(false);
  draw();
});
byId("runs").addEventListener("change", draw);
draw();
