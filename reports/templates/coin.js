// The interactive coin: the exact posterior for the entered tosses and Beta prior.

const MAX_TOSSES = 10000; // keeps the posterior wider than the spacing of the plot's grid
const GRID_SIZE = 1000; // points on each curve
const MIN_STIRLING_ARGUMENT = 30; // from here, three terms of the series are exact to rounding
const SHAPE_VALUES = [0.1, 0.2, 0.5, 1, 1.5, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 30, 50, 100, 200, 500];

const figure = document.getElementById("try-coin");
const form = figure.querySelector("form");
const fields = form.elements;

/** Compute log Γ(x) by Stirling's series, after upward recurrence for small `x`. */
function computeLogGamma(x) {
  if (x < MIN_STIRLING_ARGUMENT) return computeLogGamma(x + 1) - Math.log(x);
  const correction = 1 / (12 * x) - 1 / (360 * x ** 3) + 1 / (1260 * x ** 5);
  return (x - 0.5) * Math.log(x) - x + Math.log(2 * Math.PI) / 2 + correction;
}

function computeLogBeta(a, b) {
  return computeLogGamma(a) + computeLogGamma(b) - computeLogGamma(a + b);
}

function computeBetaDensity(a, b, mu) {
  return Math.exp((a - 1) * Math.log(mu) + (b - 1) * Math.log1p(-mu) - computeLogBeta(a, b));
}

/** Compute the Beta(a, b) density at its interior mode, or at its mean if it has none. */
function computeCentralDensity([a, b]) {
  const centre = a > 1 && b > 1 ? (a - 1) / (a + b - 2) : a / (a + b);
  return computeBetaDensity(a, b, Math.min(Math.max(centre, 0.002), 0.998));
}

/** Parse `text` in the format of `bz.Coin`. Returns { heads, tails }, or { errorMessage }. */
function parseTosses(text) {
  const invalid = /[^01HTht\s,;{}[\]]/u.exec(text);
  if (invalid) {
    const position = invalid.index + 1;
    return { errorMessage: `A toss must be 1, 0, H or T, not “${invalid[0]}” at character ${position}.` };
  }
  const heads = text.match(/[1H]/gi)?.length ?? 0;
  const tails = text.match(/[0T]/gi)?.length ?? 0;
  if (heads + tails > MAX_TOSSES) {
    return { errorMessage: `This page takes up to ${MAX_TOSSES.toLocaleString("en")} tosses.` };
  }
  return { heads, tails };
}

/** Plot `curves`, each the [a, b] of a Beta density, and `prediction`. Returns the y-axis limit. */
function renderCurves(curves, prediction) {
  const grid = Array.from({ length: GRID_SIZE }, (_, index) => (index + 0.5) / GRID_SIZE);
  const yLimit = 1.15 * Math.max(2, computeCentralDensity(curves.prior), computeCentralDensity(curves.posterior));
  for (const [name, [a, b]] of Object.entries(curves)) {
    const points = grid.map((mu) => {
      const y = 1 - Math.min(computeBetaDensity(a, b, mu) / yLimit, 2);
      return `${mu} ${y.toFixed(4)}`;
    });
    figure.querySelector(`svg .${name}`).setAttribute("d", `M${points.join("L")}`);
  }
  figure.querySelector("svg .prediction").setAttribute("d", `M${prediction} 0V1`);
  return yLimit;
}

function roundToTenth(value) {
  return Number(value.toFixed(1));
}

/** Recompute the posterior from the form, and render the plot and the results. */
function updateFigure() {
  const alpha = SHAPE_VALUES[fields.alpha.value];
  const beta = SHAPE_VALUES[fields.beta.value];
  fields.alpha.ariaValueText = alpha;
  fields.beta.ariaValueText = beta;
  const { heads, tails, errorMessage } = parseTosses(fields.tosses.value);
  fields.tosses.ariaInvalid = Boolean(errorMessage);
  figure.querySelector(".problem").textContent = errorMessage ?? "";
  figure.querySelector("svg").style.visibility = errorMessage ? "hidden" : "";
  if (errorMessage) {
    renderResults(figure, { alpha, beta });
    return;
  }

  const a = alpha + heads;
  const b = beta + tails;
  const prediction = a / (a + b);
  const logEvidence = computeLogBeta(a, b) - computeLogBeta(alpha, beta);
  const curves = { prior: [alpha, beta], likelihood: [heads + 1, tails + 1], posterior: [a, b] };
  const yLimit = renderCurves(curves, prediction);
  renderResults(figure, {
    alpha,
    beta,
    top: `density ${yLimit.toFixed(1)}`,
    heads: `${heads} of ${heads + tails}`,
    posterior: `Beta(${roundToTenth(a)}, ${roundToTenth(b)})`,
    prediction: `${roundToTenth(a)}/${roundToTenth(a + b)} = ${formatFixed(prediction)}`,
    evidence: formatFromLog(logEvidence),
    logEvidence: formatFixed(logEvidence),
    factor: formatFromLog(logEvidence + (heads + tails) * Math.LN2),
  });
}

const EDITS_BY_BUTTON = {
  heads: (text) => `${text}1`,
  tails: (text) => `${text}0`,
  undo: (text) => text.replace(/.[\s,;]*$/u, ""),
  clear: () => "",
};
for (const [name, editText] of Object.entries(EDITS_BY_BUTTON)) {
  fields[name].addEventListener("click", () => {
    fields.tosses.value = editText(fields.tosses.value);
    fields.tosses.scrollLeft = fields.tosses.scrollWidth;
    updateFigure();
  });
}
for (const slider of [fields.alpha, fields.beta]) {
  slider.max = SHAPE_VALUES.length - 1;
  slider.defaultValue = SHAPE_VALUES.indexOf(1);
}
fields.restart.addEventListener("click", () => {
  form.reset();
  updateFigure();
});
form.addEventListener("input", updateFigure);
form.addEventListener("submit", (event) => event.preventDefault());
updateFigure();
