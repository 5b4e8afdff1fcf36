// Model pickers, and tables to which rows are added.
{
  const form = document.getElementById("editing");
  const models = JSON.parse(document.getElementById("model-options").textContent);

  const fillPicker = (select) => {
    const chosen = select.value;
    const { models: category, auto, virtual, blank } = select.dataset;
    const groups = new Map();
    select.replaceChildren(new Option(blank, ""));
    for (const model of models) {
      const wanted = model.id === "auto" ? auto : virtual;
      const offered = model.kind === "virtual" ? wanted !== undefined : !category || model.kind === category;
      if (!offered && model.id !== chosen) continue;
      if (model.id === "auto") {
        select.append(new Option(model.label, model.id));
        continue;
      }
      if (!groups.has(model.group)) {
        groups.set(model.group, Object.assign(document.createElement("optgroup"), { label: model.group }));
      }
      groups.get(model.group).append(new Option(model.label, model.id));
    }
    select.append(...groups.values());
    if (chosen && !models.some((model) => model.id === chosen)) {
      select.append(new Option(form.dataset.deleted.replace("{id}", () => chosen), chosen));
    }
    select.value = chosen;
  };

  const showShares = () => {
    for (const table of form.querySelectorAll(".rp-rows.shares")) {
      const rows = [...table.querySelectorAll("tbody tr")];
      const weights = rows.map((row) => Math.max(Number(row.querySelector("input").value) || 0, 0));
      const total = weights.reduce((sum, weight) => sum + weight, 0);
      rows.forEach((row, index) => {
        const share = total ? (100 * weights[index]) / total : 0;
        const rounded = Number(share.toFixed(1));
        // A sliver must not read as none, nor its remainder as all.
        row.querySelector("output").value = `${rounded % 100 ? rounded : Number(share.toPrecision(6))}%`;
        row.querySelector(".rp-bar span").style.width = `${share}%`;
      });
    }
  };

  form.addEventListener("click", ({ target }) => {
    if (target.matches("[data-add]")) {
      const table = target.closest(".rp-rows");
      const row = table.querySelector("template").content.firstElementChild.cloneNode(true);
      row.querySelectorAll("select[data-models]").forEach(fillPicker);
      table.querySelector("tbody").append(row);
      row.querySelector("select, input").focus();
    } else if (target.matches("[data-remove]")) {
      target.closest("tr").remove();
    } else if (target.matches("[data-up]")) {
      target.closest("tr").previousElementSibling?.before(target.closest("tr"));
    } else {
      return;
    }
    form.dispatchEvent(new Event("input"));
  });
  form.addEventListener("input", showShares);
  form.querySelectorAll("select[data-models]").forEach(fillPicker);
  showShares();
}
