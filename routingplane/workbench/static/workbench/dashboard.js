// Draws the dashboard's charts with the Chart.js that unfold bundles.
document.addEventListener("DOMContentLoaded", () => {
  const read = (element) => JSON.parse(element.textContent);
  const source = document.getElementById("axis");
  if (!source) return;
  const axis = read(source);
  Chart.defaults.font.family = "Inter";
  const LABEL_HEIGHT = 16;
  const LABEL_GAP = 34;
  const TICK_GAP = 60;

  const number = (options) => new Intl.NumberFormat(document.documentElement.lang, options).format;
  const money = { style: "currency", currency: "USD", currencyDisplay: "narrowSymbol" };
  const cents = number(money);
  const small = number({ ...money, maximumSignificantDigits: 3 });
  const round = number({ ...money, notation: "compact", maximumSignificantDigits: 3 });
  const exact = { count: number(), usd: (n) => (Math.abs(n) < 1 ? small : cents)(n), share: number({ style: "percent", maximumFractionDigits: 1 }) };
  const brief = { count: number({ notation: "compact" }), usd: (n) => (Number.isInteger(n) ? round : Math.abs(n) < 0.05 ? small : cents)(n), share: exact.share };
  const color = (name) => getComputedStyle(source.parentElement).getPropertyValue(`--${name}`).trim();

  // Versions that fall close together share the label of the last.
  function labelledMarks({ chartArea: area }) {
    const placed = axis.marks.map((mark) => ({ ...mark, x: area.left + (area.width * mark.at) / axis.labels.length }));
    let next = Infinity;
    for (const mark of placed.reverse()) {
      mark.labelled = next - mark.x >= LABEL_GAP;
      if (mark.labelled) next = mark.x;
    }
    return placed;
  }

  function linkAt(chart, event, series) {
    if (event.y < chart.chartArea.top) {
      return labelledMarks(chart).find((mark) => mark.labelled && Math.abs(mark.x - event.x) < LABEL_GAP / 2)?.link;
    }
    const [bar] = chart.getElementsAtEventForMode(event, "nearest", { intersect: true }, false);
    if (!bar) return undefined;
    const link = new URL(series[bar.datasetIndex].link, location.href);
    link.searchParams.set("since", axis.edges[bar.index]);
    link.searchParams.set("until", axis.edges[bar.index + 1]);
    return link.href;
  }

  const marksAndLinks = (series) => ({
    id: "marksAndLinks",
    afterDatasetsDraw(chart) {
      const { ctx, chartArea: area } = chart;
      ctx.save();
      ctx.strokeStyle = ctx.fillStyle = color("rp-strong");
      ctx.font = "600 10px Inter";
      ctx.textAlign = "center";
      ctx.setLineDash([3, 3]);
      for (const mark of labelledMarks(chart)) {
        ctx.globalAlpha = 0.55;
        ctx.beginPath();
        ctx.moveTo(Math.round(mark.x) + 0.5, area.top - 3);
        ctx.lineTo(Math.round(mark.x) + 0.5, mark.labelled ? area.bottom : area.top + 6);
        ctx.stroke();
        ctx.globalAlpha = 1;
        if (mark.labelled) ctx.fillText(`v${mark.number}`, mark.x, area.top - 6);
      }
      ctx.restore();
    },
    afterEvent(chart, { event, replay }) {
      const link = linkAt(chart, event, series);
      chart.canvas.style.cursor = link ? "pointer" : "";
      if (link && event.type === "click" && !replay) location.href = link;
    },
  });

  // Left to itself, Chart.js would label every 15th hour, and so miss the midnights that carry the date.
  function keepRoundHours(scale) {
    const hours = [1, 2, 3, 6, 12].find((each) => (scale.chart.width * each) / axis.labels.length >= TICK_GAP) ?? 24;
    scale.ticks = scale.ticks.filter((tick) => tick.value % hours === 0);
  }

  function draw(plot) {
    const { unit, stacked, series } = read(plot.querySelector("script"));
    const totals = axis.labels.map((_, at) => series.reduce((sum, each) => sum + each.values[at], 0));
    const text = { color: color("rp-muted"), font: { size: 11 } };
    const datasets = series.map((each) => ({
      label: each.label,
      data: unit === "share" ? each.values.map((value, at) => (totals[at] ? value / totals[at] : 0)) : each.values,
      backgroundColor: color(each.color),
      hoverBackgroundColor: `${color(each.color)}cc`,
      maxBarThickness: 48,
      categoryPercentage: stacked ? 0.88 : 0.8,
    }));
    const notes = (at) => axis.marks.filter((mark) => Math.floor(mark.at) === at).slice(-4).map((mark) => `v${mark.number} ${mark.note}`);
    return new Chart(plot.querySelector("canvas"), {
      type: "bar",
      data: { labels: axis.labels, datasets },
      plugins: [marksAndLinks(series)],
      options: {
        animation: false,
        maintainAspectRatio: false,
        layout: { padding: { top: LABEL_HEIGHT, right: 8 } },
        interaction: { mode: "index", intersect: false },
        scales: {
          x: {
            stacked,
            grid: { display: false },
            border: { color: color("rp-line") },
            afterBuildTicks: axis.hourly ? keepRoundHours : undefined,
            ticks: { ...text, maxRotation: 0, autoSkip: !axis.hourly, autoSkipPadding: 14, callback: (at) => axis.ticks[at] },
          },
          y: {
            stacked,
            max: unit === "share" ? 1 : undefined,
            border: { display: false },
            grid: { color: ({ tick }) => color(tick?.value === 0 ? "rp-muted" : "rp-line"), drawTicks: false },
            ticks: { ...text, padding: 6, maxTicksLimit: 6, precision: unit === "count" ? 0 : undefined, callback: (value) => brief[unit](value) },
          },
        },
        plugins: {
          legend: { display: false },
          tooltip: {
            boxPadding: 4,
            yAlign: "center",
            caretPadding: 14,
            backgroundColor: "#000e",
            filter: (item) => item.raw !== 0,
            itemSort: (a, b) => b.raw - a.raw,
            titleFont: { weight: 600 },
            footerFont: { weight: "normal" },
            callbacks: {
              label: (item) => `${item.dataset.label}: ${exact[unit](item.raw)}`,
              footer: ([first]) => (first ? notes(first.dataIndex) : []),
            },
          },
        },
      },
    });
  }

  let charts = [];
  function drawAll() {
    charts.forEach((chart) => chart.destroy());
    charts = [...document.querySelectorAll(".dashboard-plot")].map(draw);
  }
  document.fonts.ready.then(drawAll);
  // The theme is a class of the page, and a canvas does not follow it by itself.
  new MutationObserver(drawAll).observe(document.documentElement, { attributeFilter: ["class"] });
});
