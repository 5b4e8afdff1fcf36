// A form with a target shows only the fields of the kind that is chosen.
{
  const form = document.getElementById("editing");
  const showKind = () => {
    const kind = form.querySelector("[name=kind]:checked")?.value;
    for (const part of form.querySelectorAll("[data-kind]")) {
      part.hidden = part.dataset.kind !== kind;
      if (part.hidden || !["weights", "models", "leastBusy"].includes(kind) || part.querySelector("tbody tr")) continue;
      part.querySelector("[data-add]").click();
      part.querySelector("[data-add]").click();
    }
  };
  form.querySelectorAll("[name=kind]").forEach((radio) => radio.addEventListener("change", showKind));
  showKind();
}
