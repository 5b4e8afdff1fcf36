// Draws a rollout's arms over time with the Chart.js that unfold bundles, and asks before ending it by hand.
document.addEventListener("DOMContentLoaded", () => {
  for (const button of document.querySelectorAll("[data-confirm]")) {
    button.addEventListener("click", (event) => confirm(button.dataset.confirm) || event.preventDefault());
  }

  const language = document.documentElement.lang || "en";
  const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const number = (options) => new Intl.NumberFormat(language, options).format;
  const formats = {
    error_rate: number({ style: "percent", maximumFractionDigits: 1 }),
    score: number({ maximumFractionDigits: 2 }),
    latency: number({ style: "unit", unit: "millisecond", maximumFractionDigits: 0 }),
    cost: number({ style: "currency", currency: "USD", maximumSignificantDigits: 3 }),
  };
  const DAY = 86_400_000;
  const MINUTES = 600_000;

  function clock(span) {
    const more = span > DAY ? { month: "short", day: "numeric" } : span < MINUTES ? { second: "2-digit" } : {};
    const options = { timeZone: "UTC", hourCycle: "h23", hour: "2-digit", minute: "2-digit", ...more };
    return new Intl.DateTimeFormat(language, options).format;
  }

  // A line is a list of [time, mean, low, high].
  function datasets(line, label, hue) {
    const column = (n) => line.map((point) => ({ x: point[0], y: point[n] }));
    return [
      { label, data: column(1), borderColor: hue, backgroundColor: hue, borderWidth: 2 },
      { data: column(2), borderWidth: 0 },
      { data: column(3), borderWidth: 0, backgroundColor: `${hue}2b`, fill: "-1" },
    ];
  }

  const stepMarks = (steps) => ({
    id: "steps",
    afterDraw({ ctx, chartArea: area, scales }) {
      ctx.save();
      ctx.strokeStyle = ctx.fillStyle = color("control");
      ctx.setLineDash([3, 3]);
      ctx.textAlign = "center";
      for (const [at, label] of steps) {
        const x = scales.x.getPixelForValue(at);
        if (x < area.left || x > area.right) continue;
        ctx.beginPath();
        ctx.moveTo(x, area.top);
        ctx.lineTo(x, area.bottom);
        ctx.stroke();
        ctx.fillText(label, x, area.top - 6);
      }
      ctx.restore();
    },
  });

  Chart.defaults.font.family = "Inter";
  for (const plot of document.querySelectorAll(".rollout-plot")) {
    const { measure, lines, labels, steps } = JSON.parse(plot.querySelector("script").textContent);
    const points = Object.values(lines).flat();
    const times = points.map((point) => point[0]);
    const [min, max] = [Math.min(...times), Math.max(...times)];
    const [format, time] = [formats[measure], clock(max - min)];
    // The first intervals are very wide, and would flatten all the rest.
    const later = points.filter((point) => point[0] >= (min + max) / 2).map((point) => point[3]);
    const highest = Math.max(...later, ...points.map((point) => point[1]));
    const top = measure === "score" ? 1 : Math.min(measure === "error_rate" ? 1 : Infinity, highest * 1.15);
    const grid = { color: `${color("control")}26` };
    new Chart(plot.querySelector("canvas"), {
      type: "line",
      data: { datasets: Object.keys(lines).flatMap((arm) => datasets(lines[arm], labels[arm], color(arm))) },
      plugins: [stepMarks(steps)],
      options: {
        animation: false,
        maintainAspectRatio: false,
        layout: { padding: { top: 18 } },
        elements: { point: { radius: 0 } },
        interaction: { mode: "nearest", axis: "x", intersect: false },
        scales: {
          x: { type: "linear", min, max, grid, ticks: { callback: (at) => time(at), maxTicksLimit: 5, maxRotation: 0, includeBounds: false } },
          y: { min: 0, max: top || undefined, grid, ticks: { callback: (value) => format(value), maxTicksLimit: 6, includeBounds: measure === "score" } },
        },
        plugins: {
          legend: { display: false },
          tooltip: {
            filter: (item) => item.dataset.label,
            callbacks: {
              title: ([item]) => item && time(item.parsed.x),
              label: (item) => `${item.dataset.label}: ${format(item.parsed.y)}`,
            },
          },
        },
      },
    });
  }
});
