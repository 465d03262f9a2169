// The exact posterior over lines, for a few dozen points. Lengths are in units of the prior's radius.
//
// A line classifies x as positive where x·(cos angle, sin angle) > offset. Between two critical
// angles, at which two projections coincide, the points keep their order along the normal. The
// lines between two adjacent points then form a cell with one error count and a closed-form mass.

const TWO_PI = 2 * Math.PI;
const MIN_CELL_MASS = 1e-14; // smaller cells are rounding error from collinear points
const BISECTION_STEPS = 16; // resolves an angle to less than a pixel
const INVERSE_GOLDEN_RATIO = 0.6180339887; // the increment of a low-discrepancy sequence

function sumValues(values) {
  return values.reduce((total, value) => total + value, 0);
}

function projectPoint(point, angle) {
  return point.x * Math.cos(angle) + point.y * Math.sin(angle);
}

/** Compute the prior cdf of `offset`, rescaled to [−1, 1]. */
function computeOffsetCdf(offset, naive) {
  const clipped = Math.min(Math.max(offset, -1), 1);
  return naive ? clipped * Math.abs(clipped) : clipped;
}

function invertOffsetCdf(cdf, naive) {
  return naive ? Math.sign(cdf) * Math.sqrt(Math.abs(cdf)) : cdf;
}

/** Create the cell edge of the lines through `point`: its offset cdf by angle, and the antiderivative. */
function createEdge(point, naive) {
  const distance = Math.hypot(point.x, point.y);
  const polarAngle = Math.atan2(point.y, point.x);
  const clippedAngle = Math.acos(Math.min(1 / distance, 1)); // below it the offset exceeds the radius
  const integrateUnclipped = naive
    ? (angle) => distance ** 2 * (angle / 2 + Math.sin(2 * angle) / 4)
    : (angle) => distance * Math.sin(angle);
  return {
    computeCdf: (angle) => computeOffsetCdf(projectPoint(point, angle), naive),
    integrateCdf(angle) {
      const reduced = Math.asin(Math.sin(angle - polarAngle)); // to [−π/2, π/2], by symmetry
      const magnitude = Math.abs(reduced);
      if (magnitude < clippedAngle) return reduced;
      return Math.sign(reduced) * (clippedAngle + integrateUnclipped(magnitude) - integrateUnclipped(clippedAngle));
    },
  };
}
const MIN_OFFSET_EDGE = { computeCdf: () => -1, integrateCdf: (angle) => -angle };
const MAX_OFFSET_EDGE = { computeCdf: () => 1, integrateCdf: (angle) => angle };

/** Return the sorted angles at which two of `points` have equal projections, with 0 and 2π. */
function findCriticalAngles(points) {
  const angles = [0, TWO_PI];
  for (const first of points) {
    for (const second of points) {
      angles.push(Math.PI + Math.atan2(first.x - second.x, second.y - first.y));
    }
  }
  return [...new Set(angles)].sort((a, b) => a - b);
}

/** List all cells by an angular sweep. `testPoint` splits cells too, but adds no errors. */
function enumerateCells(points, testPoint, naive) {
  const entries = [...points, { ...testPoint, label: 0 }].map((point) => {
    const edge = createEdge(point, naive);
    return { point, edge, antiderivative: edge.integrateCdf(0), projection: 0 };
  });
  const angles = findCriticalAngles([...points, testPoint]);
  const negativeCount = points.filter((point) => point.label < 0).length;
  const cells = [];
  for (let index = 1; index < angles.length; index++) {
    const start = angles[index - 1];
    const stop = angles[index];
    for (const entry of entries) entry.projection = projectPoint(entry.point, (start + stop) / 2);
    entries.sort((a, b) => a.projection - b.projection);
    let lowerEdge = MIN_OFFSET_EDGE;
    let lowerIntegral = start - stop;
    let errorCount = negativeCount;
    let predictsPositive = true;
    const appendCell = (upperEdge, upperIntegral) => {
      const mass = (upperIntegral - lowerIntegral) / (2 * TWO_PI);
      if (mass > MIN_CELL_MASS) cells.push({ start, stop, lowerEdge, upperEdge, mass, errorCount, predictsPositive });
      lowerEdge = upperEdge;
      lowerIntegral = upperIntegral;
    };
    for (const entry of entries) {
      const antiderivative = entry.edge.integrateCdf(stop);
      appendCell(entry.edge, antiderivative - entry.antiderivative);
      entry.antiderivative = antiderivative;
      errorCount += entry.point.label;
      predictsPositive &&= entry.point.label !== 0;
    }
    appendCell(MAX_OFFSET_EDGE, stop - start);
  }
  return cells;
}

/** Compute the mean of ε^k (1 − ε)^(n − k) over ε ~ Uniform(0, ½), as a binomial tail sum. */
function integrateNoise(k, n) {
  let term = 0.5 ** n / (k + 1);
  let total = 0;
  for (let j = k + 1; j <= n + 1; j++) {
    total += term;
    term *= (n + 1 - j) / (j + 1);
  }
  return total;
}

/** Map `angleUniform` and `offsetUniform` to a prior line within a cell, by inverting both cdfs. */
function sampleLine({ start, stop, lowerEdge, upperEdge }, angleUniform, offsetUniform, naive) {
  const integrateWidth = (angle) => upperEdge.integrateCdf(angle) - lowerEdge.integrateCdf(angle);
  const target = (1 - angleUniform) * integrateWidth(start) + angleUniform * integrateWidth(stop);
  for (let step = 0; step < BISECTION_STEPS; step++) {
    const midpoint = (start + stop) / 2;
    if (integrateWidth(midpoint) < target) start = midpoint;
    else stop = midpoint;
  }
  const cdf = (1 - offsetUniform) * lowerEdge.computeCdf(start) + offsetUniform * upperEdge.computeCdf(start);
  return { x: Math.cos(start), y: Math.sin(start), offset: invertOffsetCdf(cdf, naive) };
}

/**
 * Compute the evidence, the mean of ε, P(label +1) at `testPoint`, and `drawCount` posterior lines.
 * `points` are { x, y, label } with labels ±1. `epsilon` is the noise rate, or null to learn it.
 */
function computeLinePosterior(points, testPoint, naive, epsilon, drawCount) {
  const n = points.length;
  const computeLikelihood = (k, n) =>
    epsilon === null ? integrateNoise(k, n) : epsilon ** k * (1 - epsilon) ** (n - k);
  const likelihoods = Array.from({ length: n + 1 }, (_, k) => computeLikelihood(k, n));
  const epsilonMeans = likelihoods.map((likelihood, k) =>
    likelihood ? computeLikelihood(k + 1, n + 1) / likelihood : 0,
  );
  const cells = enumerateCells(points, testPoint, naive).filter((cell) => likelihoods[cell.errorCount] > 0);
  const evidence = sumValues(cells.map((cell) => cell.mass * likelihoods[cell.errorCount]));
  const computeProbability = (cell) => (cell.mass * likelihoods[cell.errorCount]) / evidence;
  const computeExpectation = (getValue) =>
    sumValues(cells.map((cell) => computeProbability(cell) * getValue(cell, epsilonMeans[cell.errorCount])));

  // Deterministic systematic sampling keeps the figure from flickering during a drag.
  const lines = [];
  let cumulative = 0;
  for (const cell of cells) {
    const previous = cumulative;
    cumulative += drawCount * computeProbability(cell);
    while (lines.length + 0.5 < cumulative) {
      const angleUniform = (lines.length + 0.5 - previous) / (cumulative - previous);
      const offsetUniform = (0.5 + lines.length * INVERSE_GOLDEN_RATIO) % 1;
      lines.push({ ...sampleLine(cell, angleUniform, offsetUniform, naive), epsilon: epsilonMeans[cell.errorCount] });
    }
  }
  return {
    evidence,
    lines,
    epsilonMean: computeExpectation((cell, epsilon) => epsilon),
    positiveProbability: computeExpectation((cell, epsilon) => (cell.predictsPositive ? 1 - epsilon : epsilon)),
  };
}
