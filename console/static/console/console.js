// A button with data-copy="ID" copies that element's text.
document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const source = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(source);
  // Browsers offer the clipboard only over https and on localhost. Elsewhere the text stays selected.
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(source.textContent.trim());
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 2000);
});

// Charts are drawn here, not by unfold, so that they follow live updates and the theme.
function drawChart(canvas) {
  const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
  Chart.getChart(canvas)?.destroy();
  Chart.defaults.font.family = "Inter";
  Chart.defaults.color = color("--subtle");
  new Chart(canvas, {
    type: "bar",
    data: JSON.parse(canvas.dataset.chart),
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      datasets: { bar: { maxBarThickness: 28, borderRadius: 2 } },
      plugins: { legend: { position: "bottom", labels: { usePointStyle: true, boxHeight: 7 } } },
      scales: {
        x: { grid: { display: false }, ticks: { maxTicksLimit: 6, maxRotation: 0, autoSkipPadding: 16 } },
        y: { beginAtZero: true, grid: { color: color("--line") }, ticks: { precision: 0, maxTicksLimit: 5 } },
      },
    },
  });
}

const drawCharts = (root) => root.querySelectorAll("canvas[data-chart]").forEach(drawChart);
htmx.onLoad((root) => document.fonts.load("12px Inter").finally(() => drawCharts(root)));
new MutationObserver(() => drawCharts(document)).observe(document.documentElement, { attributeFilter: ["class"] });
htmx.on("htmx:beforeCleanupElement", ({ target }) => target.dataset?.chart && Chart.getChart(target)?.destroy());

// A live part must never go stale in silence: not when Spillway is down, nor when the login has run out.
htmx.on("htmx:afterRequest", ({ detail }) => {
  document.getElementById("stale")?.toggleAttribute("hidden", detail.successful === true);
});
htmx.on("htmx:beforeSwap", ({ detail }) => {
  if (!detail.xhr.responseURL.includes("/admin/login/")) return;
  detail.shouldSwap = false;
  location.reload();
});

// Unfold's icons are words in a font. Beside a label, a screen reader should not say them.
htmx.onLoad((root) => {
  for (const icon of root.querySelectorAll("a > .material-symbols-outlined:not([role])")) {
    icon.ariaHidden = icon.parentNode.textContent.trim() !== icon.textContent.trim();
  }
});
