// The interactive classifier. Each point is a button, for focus, key events and an accessible name.

const MAX_POINTS = 40; // the posterior takes O(n³) time, and is recomputed on every pointer move
const DRAW_COUNT = 660; // posterior lines averaged in the heat map
const LINE_THINNING = 11; // one draw in this many is plotted as a line
const HEAT_MAP_SIZE = 72; // pixels on each side
const KEYBOARD_STEP = 0.1; // data units for each arrow key press
const MIN_DRAG_PIXELS = 6; // shorter movements count as a tap
const VIEW_EXTENT = 1.15; // from the centre to the edge of the canvas, in radii
const NEGATIVE_RGB = [230, 159, 0];
const NEUTRAL_RGB = [247, 247, 247];
const POSITIVE_RGB = [0, 114, 178];
const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const MARKER_STYLES = new Map([
  [-1, { className: "negative", description: "Label −1" }],
  [0, { className: "probe", description: "Prediction" }],
  [1, { className: "positive", description: "Label +1" }],
]);
const ZERO_EVIDENCE_MESSAGE =
  "No line that the prior allows fits these labels, so there is no posterior. Try some label noise.";

const figure = document.getElementById("try-classifier");
const { radius, points: initialPoints } = JSON.parse(figure.querySelector("[type='application/json']").textContent);
const form = figure.querySelector("form");
const plane = figure.querySelector(".plane");
const canvas = figure.querySelector("canvas");
const fields = form.elements;

let points = [];
let selectedPoint = null;
const testPoint = attachMarker({ x: 0, y: 0, label: 0 });

/** Convert the pointer position of `event` to data coordinates [x, y]. */
function getEventPosition(event) {
  const box = canvas.getBoundingClientRect();
  const toCoordinate = (fraction) => (2 * fraction - 1) * VIEW_EXTENT * radius;
  return [toCoordinate((event.clientX - box.left) / box.width), toCoordinate((box.bottom - event.clientY) / box.height)];
}

/** Move `point` to `position`, clipped to ±radius and rounded to the two displayed decimals. */
function movePoint(point, position) {
  [point.x, point.y] = position.map((value) => Math.round(100 * Math.min(Math.max(value, -radius), radius)) / 100);
}

/** Create the button of `point`, with its pointer and keyboard handlers. Returns `point`. */
function attachMarker(point) {
  const button = plane.appendChild(document.createElement("button"));
  point.button = button;
  let pointerDownEvent = null;
  let isDragging = false;
  button.addEventListener("focus", () => {
    selectedPoint = point;
    renderMarkers();
  });
  button.addEventListener("pointerdown", (event) => {
    pointerDownEvent = event;
    isDragging = false;
    selectedPoint = point;
    button.setPointerCapture(event.pointerId);
  });
  button.addEventListener("pointermove", (event) => {
    if (!button.hasPointerCapture(event.pointerId)) return;
    const distance = Math.hypot(event.clientX - pointerDownEvent.clientX, event.clientY - pointerDownEvent.clientY);
    isDragging ||= distance > MIN_DRAG_PIXELS;
    if (!isDragging) return;
    movePoint(point, getEventPosition(event));
    updateFigure();
  });
  button.addEventListener("click", (event) => {
    if (isDragging && event.detail) return; // a mouse drag ends with a click event
    point.label *= -1;
    updateFigure();
  });
  button.addEventListener("keydown", (event) => {
    if (event.key in ARROW_DIRECTIONS) {
      const [dx, dy] = ARROW_DIRECTIONS[event.key];
      movePoint(point, [point.x + KEYBOARD_STEP * dx, point.y + KEYBOARD_STEP * dy]);
    } else if (["Delete", "Backspace"].includes(event.key) && point !== testPoint) {
      removePoints([point]);
      (selectedPoint ?? testPoint).button.focus();
    } else {
      return;
    }
    event.preventDefault();
    updateFigure();
  });
  return point;
}

/** Add a point with label +1 at `position`, unless there are already MAX_POINTS. */
function addPoint(position) {
  if (points.length === MAX_POINTS) {
    updateFigure(`This page takes up to ${MAX_POINTS} points.`);
    return;
  }
  const point = attachMarker({ label: 1 });
  movePoint(point, position);
  points.push(point);
  updateFigure();
  point.button.focus();
}

function removePoints(removedPoints) {
  for (const point of removedPoints) point.button.remove();
  points = points.filter((point) => !removedPoints.includes(point));
  selectedPoint = points.at(-1) ?? null;
}

function resetState() {
  form.reset();
  removePoints(points);
  points = initialPoints.map(([x, y, label]) => attachMarker({ x, y, label }));
  movePoint(testPoint, [0, 0]);
}

/** Return the position on a 5 × 5 grid that is farthest from its nearest marker. */
function findFreePosition() {
  const coordinates = [-0.6, -0.3, 0, 0.3, 0.6].map((fraction) => fraction * radius);
  const computeClearance = ([x, y]) =>
    Math.min(...[testPoint, ...points].map((point) => Math.hypot(point.x - x, point.y - y)));
  return coordinates
    .flatMap((x) => coordinates.map((y) => [x, y]))
    .reduce((best, candidate) => (computeClearance(candidate) > computeClearance(best) ? candidate : best));
}

function formatPosition(point) {
  return `(${formatFixed(point.x, 2)}, ${formatFixed(point.y, 2)})`;
}

function renderMarkers() {
  for (const point of [testPoint, ...points]) {
    const { className, description } = MARKER_STYLES.get(point.label);
    point.button.className = point === selectedPoint ? `${className} chosen` : className;
    point.button.ariaLabel = `${description} at ${formatPosition(point)}`;
    point.button.style.left = `${50 + (50 * point.x) / (VIEW_EXTENT * radius)}%`;
    point.button.style.top = `${50 - (50 * point.y) / (VIEW_EXTENT * radius)}%`;
  }
  fields.remove.disabled = !points.includes(selectedPoint);
}

/** Return a low-resolution canvas of P(label +1), averaged over the posterior `lines`. */
function createHeatMap(lines) {
  const image = new ImageData(HEAT_MAP_SIZE, HEAT_MAP_SIZE);
  const toCoordinate = (index) => VIEW_EXTENT * ((2 * index + 1) / HEAT_MAP_SIZE - 1);
  for (let pixel = 0; pixel < HEAT_MAP_SIZE ** 2; pixel++) {
    const x = toCoordinate(pixel % HEAT_MAP_SIZE);
    const y = -toCoordinate(Math.floor(pixel / HEAT_MAP_SIZE));
    let expectedLabelSum = 0;
    for (const line of lines) {
      expectedLabelSum += Math.sign(line.x * x + line.y * y - line.offset) * (1 - 2 * line.epsilon);
    }
    const saturation = (0.75 * Math.abs(expectedLabelSum)) / DRAW_COUNT;
    const classColour = expectedLabelSum > 0 ? POSITIVE_RGB : NEGATIVE_RGB;
    const colour = classColour.map((channel, i) => NEUTRAL_RGB[i] + saturation * (channel - NEUTRAL_RGB[i]));
    image.data.set([...colour, 255], 4 * pixel);
  }
  const heatMap = Object.assign(document.createElement("canvas"), { width: HEAT_MAP_SIZE, height: HEAT_MAP_SIZE });
  heatMap.getContext("2d").putImageData(image, 0, 0);
  return heatMap;
}

/** Draw the heat map, a thinned subset of `lines`, and the circle that bounds the prior. */
function renderCanvas(lines) {
  const context = canvas.getContext("2d");
  const halfWidth = canvas.width / 2;
  context.resetTransform();
  context.drawImage(createHeatMap(lines), 0, 0, canvas.width, canvas.height);
  context.setTransform(halfWidth / VIEW_EXTENT, 0, 0, -halfWidth / VIEW_EXTENT, halfWidth, halfWidth);
  Object.assign(context, { lineWidth: 0.005, strokeStyle: "#1b1f2459" });
  context.setLineDash([]);
  const thinnedLines = lines.filter((_, index) => index % LINE_THINNING === Math.floor(LINE_THINNING / 2));
  for (const { x, y, offset } of thinnedLines) {
    context.beginPath();
    for (const distance of [-2, 2]) context.lineTo(offset * x - distance * y, offset * y + distance * x);
    context.stroke();
  }
  context.setLineDash([0.03, 0.03]);
  context.beginPath();
  context.arc(0, 0, 1, 0, TWO_PI);
  context.stroke();
}

/** Recompute the posterior from the points and the form, and render it with `errorMessage`. */
function updateFigure(errorMessage = "") {
  const fixedEpsilon = fields.epsilon.valueAsNumber;
  const epsilon = { none: 0, given: fixedEpsilon, learned: null }[fields.noise.value];
  const naive = fields.prior.value === "naive";
  const scalePoint = ({ x, y, label }) => ({ x: x / radius, y: y / radius, label });
  const posterior = computeLinePosterior(points.map(scalePoint), scalePoint(testPoint), naive, epsilon, DRAW_COUNT);
  const results = posterior.evidence
    ? {
        evidence: formatFromLog(Math.log(posterior.evidence)),
        logEvidence: formatFixed(Math.log(posterior.evidence)),
        epsilon: formatFixed(posterior.epsilonMean),
        chance: formatFixed(posterior.positiveProbability),
      }
    : { evidence: "0", logEvidence: "−∞" };
  figure.querySelector(".problem").textContent = errorMessage || (posterior.evidence ? "" : ZERO_EVIDENCE_MESSAGE);
  renderResults(figure, { ...results, given: formatFixed(fixedEpsilon, 2), probe: formatPosition(testPoint) });
  renderMarkers();
  renderCanvas(posterior.lines);
}

canvas.addEventListener("click", (event) => addPoint(getEventPosition(event)));
fields.add.addEventListener("click", () => addPoint(findFreePosition()));
fields.remove.addEventListener("click", () => {
  removePoints([selectedPoint]);
  updateFigure();
});
fields.clear.addEventListener("click", () => {
  removePoints(points);
  updateFigure();
});
fields.restart.addEventListener("click", () => {
  resetState();
  updateFigure();
});
fields.epsilon.addEventListener("input", () => {
  fields.noise.value = "given";
});
form.addEventListener("input", () => updateFigure());
resetState();
updateFigure();
