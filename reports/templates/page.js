// Behaviour shared by all report pages: responsive tables, full screen buttons and animations.

const ANIMATION_DURATION_MS = 12000;

/** Stack the cells of each table that overflows its container, so that no digit is clipped. */
function updateTableLayouts() {
  for (const container of document.querySelectorAll(".table")) {
    container.classList.remove("stacked");
    container.classList.toggle("stacked", container.scrollWidth > container.clientWidth);
  }
}

/** Make `button` toggle full screen mode for its enclosing `.stage`. */
function initializeFullscreenButton(button) {
  const stage = button.closest(".stage");
  button.hidden = !document.fullscreenEnabled;
  button.addEventListener("click", () =>
    document.fullscreenElement ? document.exitFullscreen() : stage.requestFullscreen(),
  );
  stage.addEventListener("fullscreenchange", () => {
    button.textContent = document.fullscreenElement ? "Leave full screen" : "Full screen";
  });
}

/** Connect the slider and play button of `figure` to the frames in its JSON script element. */
function initializeAnimation(figure) {
  // frames[frame][curve][i] is a curve's distance above `baseline`, in tenths of an SVG unit.
  const {
    across: xCoordinates,
    floor: baseline,
    tenths: frames,
    labels,
  } = JSON.parse(figure.querySelector("script").textContent);
  const slider = figure.querySelector("input");
  const button = figure.querySelector(".play");
  let timer = null;

  function renderFrame() {
    frames[slider.value].forEach((values, curveIndex) => {
      const points = values.map((value, i) => `${xCoordinates[i]} ${baseline - value / 10}`);
      const path = figure.querySelector(`#${figure.id}-${curveIndex} path`);
      path.setAttribute("d", `M${points.join("L")}`);
    });
    figure.querySelector("output").textContent = labels[slider.value];
  }

  function pauseAnimation() {
    clearInterval(timer);
    timer = null;
    button.textContent = "Play";
  }

  function playAnimation() {
    if (slider.value === slider.max) slider.value = 0;
    renderFrame();
    button.textContent = "Pause";
    timer = setInterval(() => {
      slider.stepUp();
      renderFrame();
      if (slider.value === slider.max) pauseAnimation();
    }, ANIMATION_DURATION_MS / labels.length);
  }

  slider.addEventListener("input", () => {
    pauseAnimation();
    renderFrame();
  });
  button.addEventListener("click", () => (timer === null ? playAnimation() : pauseAnimation()));
}

updateTableLayouts();
addEventListener("resize", updateTableLayouts);
addEventListener("toggle", updateTableLayouts, true);
document.querySelectorAll(".enlarge").forEach(initializeFullscreenButton);
document.querySelectorAll(".animation").forEach(initializeAnimation);
