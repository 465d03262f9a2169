// Number formatting for the interactive figures.

/** Format `value` with `digits` decimals and a Unicode minus sign, never as a negative zero. */
function formatFixed(value, digits = 4) {
  return value.toFixed(digits).replace(/^-(?=[0.]*$)/, "").replace("-", "−");
}

/** Format exp(`logValue`) to four significant digits, even where it would underflow. */
function formatFromLog(logValue) {
  const log10 = logValue / Math.LN10;
  if (Math.abs(log10) < 4) return String(Number(Math.exp(logValue).toPrecision(4)));
  const [mantissa, carry] = (10 ** (log10 - Math.floor(log10))).toExponential(3).split("e");
  const exponent = String(Math.floor(log10) + Number(carry));
  return `${mantissa} × 10${exponent.replace(/./g, (digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit] ?? "⁻")}`;
}

/** Set the text of each element in `figure` to the entry of `results` that its data-shows names. */
function renderResults(figure, results) {
  for (const element of figure.querySelectorAll("[data-shows]")) {
    element.textContent = results[element.dataset.shows] ?? "–";
  }
}
