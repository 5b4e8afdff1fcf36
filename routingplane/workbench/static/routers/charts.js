// The charts of a router's page. Chart.js comes with the admin's theme.
window.addEventListener("load", () => {
  const { curve, hasGap, drifts } = JSON.parse(document.getElementById("router-charts").textContent);
  const slider = document.getElementById("id_percent");
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--rp-${name}`).trim();
  const atRandom = (percent) => curve[0] + ((curve[100] - curve[0]) * percent) / 100;
  const percentTicks = { callback: (value) => `${value}%` };

  // Colours are functions so that a redraw follows a change of theme.
  const line = (label, data, tone, more) => {
    const paint = () => colour(tone);
    const colours = { borderColor: paint, backgroundColor: paint, hoverBorderColor: paint, hoverBackgroundColor: paint };
    return { label, data, borderWidth: 2, pointRadius: 0, ...colours, ...more };
  };
  const axis = (text, ticks, more) => ({
    title: { display: Boolean(text), text, color: () => colour("muted") },
    ticks: { color: () => colour("muted"), ...ticks },
    grid: { color: () => colour("line") },
    ...more,
  });
  const draw = (canvas, data, scales, tooltip, more) => {
    const labels = { boxHeight: 1, filter: (item) => item.text };
    const chart = new Chart(canvas, {
      type: "line",
      data,
      options: {
        animation: false,
        maintainAspectRatio: false,
        interaction: { mode: "nearest", axis: "x", intersect: false },
        plugins: { legend: { labels }, tooltip: { filter: (item) => item.dataset.label, callbacks: tooltip } },
        scales,
        ...more,
      },
    });
    const recolour = () => {
      chart.options.color = colour("muted");
      chart.update();
    };
    new MutationObserver(recolour).observe(document.documentElement, { attributeFilter: ["class"] });
    recolour();
    return chart;
  };

  const point = line("", [], "accent", { pointRadius: 6 });
  const chart = draw(
    document.getElementById("router-curve"),
    {
      datasets: [
        point,
        line("This router", curve.map((y, x) => ({ x, y })), "accent"),
        line("Random routing", curve.map((_, x) => ({ x, y: atRandom(x) })), "muted", { borderDash: [5, 5] }),
      ],
    },
    { x: axis("Sent to the strong model", percentTicks, { type: "linear", min: 0, max: 100 }), y: axis("Mean outcome") },
    { title: (items) => (items.length ? `${items[0].parsed.x}% to the strong model` : "") },
    {
      onClick: (event) => {
        slider.value = Math.round(chart.scales.x.getValueForPixel(event.x));
        showPoint();
      },
    },
  );

  function showPoint() {
    const percent = Number(slider.value);
    const say = (id, text) => (document.getElementById(`point-${id}`).textContent = text);
    say("share", `The hardest ${percent}% of prompts`);
    say("quality", `${curve[percent].toFixed(3)}, against ${atRandom(percent).toFixed(3)} at random`);
    if (hasGap) {
      const recovered = (100 * (curve[percent] - curve[0])) / (curve[100] - curve[0]);
      say("gap", `${Math.round(recovered)}%, against ${percent}% at random`);
    }
    point.data = [{ x: percent, y: curve[percent] }];
    chart.update();
  }
  Object.assign(slider.style, { accentColor: "var(--rp-accent)", padding: 0, border: 0 });
  slider.addEventListener("input", showPoint);
  showPoint();

  drifts.forEach(({ planned, days }, index) => {
    if (!days.length) return;
    const alone = days.length === 1;
    draw(
      document.getElementById(`router-drift-${index}`),
      {
        labels: days.map(([day]) => day),
        datasets: [
          line("Live", days.map(([, share]) => 100 * share), "accent", { pointRadius: 4 }),
          line("Asked for", days.map(() => 100 * planned), "muted", { borderDash: [5, 5], pointRadius: alone ? 4 : 0 }),
        ],
      },
      { x: axis("", {}, { offset: alone }), y: axis("To the strong model", percentTicks, { min: 0, max: 100 }) },
      {
        label: (item) => `${item.dataset.label}: ${Math.round(item.parsed.y)}%`,
        footer: (items) => `${days[items[0].dataIndex][2]} decisions sampled`,
      },
    );
  });
});
