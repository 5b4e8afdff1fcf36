// The charts of a router's page. Chart.js comes with the admin's theme.
window.addEventListener("load", () => {
  const { curve, hasGap, drifts, words } = JSON.parse(document.getElementById("router-charts").textContent);
  const slider = document.getElementById("id_percent");
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--rp-${name}`).trim();
  const atRandom = (percent) => curve[0] + ((curve[100] - curve[0]) * percent) / 100;
  const fill = (text, values) => text.replace(/\{(\w+)\}/g, (_, name) => values[name]);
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
        line(words.router, curve.map((y, x) => ({ x, y })), "accent"),
        line(words.random, curve.map((_, x) => ({ x, y: atRandom(x) })), "muted", { borderDash: [5, 5] }),
      ],
    },
    { x: axis(words.toStrong, percentTicks, { type: "linear", min: 0, max: 100 }), y: axis(words.outcome) },
    { title: (items) => (items.length ? fill(words.point, { share: `${items[0].parsed.x}%` }) : "") },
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
    say("share", fill(words.hardest, { share: `${percent}%` }));
    say("quality", fill(words.against, { value: curve[percent].toFixed(3), random: atRandom(percent).toFixed(3) }));
    if (hasGap) {
      const recovered = (100 * (curve[percent] - curve[0])) / (curve[100] - curve[0]);
      say("gap", fill(words.against, { value: `${Math.round(recovered)}%`, random: `${percent}%` }));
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
          line(words.live, days.map(([, share]) => 100 * share), "accent", { pointRadius: 4 }),
          line(words.planned, days.map(() => 100 * planned), "muted", { borderDash: [5, 5], pointRadius: alone ? 4 : 0 }),
        ],
      },
      { x: axis("", {}, { offset: alone }), y: axis(words.toStrong, percentTicks, { min: 0, max: 100 }) },
      {
        label: (item) => `${item.dataset.label}: ${Math.round(item.parsed.y)}%`,
        footer: (items) => fill(words.sampled, { count: days[items[0].dataIndex][2] }),
      },
    );
  });
});
