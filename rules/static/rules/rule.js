// The rule form shows only the conditions in use, and reads the rule back in words.
{
  const form = document.getElementById("editing");
  const words = document.getElementById("words");
  const inputs = (part) => [...part.querySelectorAll("input:not([name=shown]), textarea")];
  const filled = (input) => (input.type === "checkbox" ? input.checked : input.value !== "");
  const changed = () => form.dispatchEvent(new Event("input"));

  for (const group of form.querySelectorAll("[data-conditions]")) {
    const more = group.querySelector("[data-more]");
    const offers = [...group.querySelectorAll("[data-condition]")].map((condition) => {
      const option = more.appendChild(new Option(condition.dataset.condition));
      const show = (shown) => {
        condition.hidden = !shown;
        option.hidden = shown;
        condition.querySelector("[name=shown]").disabled = !shown;
      };
      show(inputs(condition).some(filled) || !!condition.querySelector(".errorlist"));
      condition.querySelector("[data-clear]").addEventListener("click", () => {
        condition.querySelectorAll("tbody tr").forEach((row) => row.remove());
        for (const input of inputs(condition)) input.type === "checkbox" ? (input.checked = false) : (input.value = "");
        show(false);
        changed();
      });
      return () => {
        show(true);
        condition.querySelector("[data-add]")?.click();
        const [first, second] = inputs(condition);
        if (first.type === "checkbox" && !second) first.checked = true;
        first.focus();
      };
    });
    more.addEventListener("change", () => {
      offers[more.selectedIndex - 1]?.();
      more.value = "";
      changed();
    });
  }

  let asked = 0;
  let timer;
  const readBack = async () => {
    if (!words.dataset.url) return;
    const turn = ++asked;
    const body = new URLSearchParams(new FormData(form));
    const answer = await fetch(words.dataset.url, { method: "POST", body })
      .then((reply) => reply.json())
      .catch(() => ({ missing: words.dataset.silent }));
    if (turn !== asked) return;
    words.value = answer.words ?? answer.missing;
    words.classList.toggle("rp-muted", !answer.words);
  };
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(readBack, 250);
  });
  readBack();
}
