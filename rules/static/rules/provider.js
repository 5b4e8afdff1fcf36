// The provider form asks only what the chosen vendor needs.
{
  const fields = document.getElementById("editing").elements;
  const vendors = JSON.parse(document.getElementById("vendors").textContent);
  const show = (name, shown) => {
    const field = document.querySelector(`#editing [name=${name}]`)?.closest("div.rp-field");
    if (field) field.hidden = !shown && !field.querySelector(".errorlist");
  };

  const update = () => {
    const vendor = vendors[fields.vendor.value];
    const auth = fields.auth.value || vendor?.auth || "key";
    for (const name of ["base_url", "protocol", "other_protocols"]) show(name, !vendor);
    for (const name of ["region", "project", "resource", "server"]) {
      show(name, vendor?.blanks.includes(name) || (name === "region" && auth === "aws"));
      fields[name].placeholder = vendor?.usual[name] ?? "";
    }
    for (const name of ["api_key", "api_key_env"]) show(name, auth === "key");
    fields.id.placeholder = vendor ? fields.vendor.value : "";
    fields.name.placeholder = vendor?.name ?? "";
  };

  let previous = vendors[fields.vendor.value];
  fields.vendor.addEventListener("change", () => {
    const vendor = vendors[fields.vendor.value];
    if (vendor) fields.auth.value = vendor.auth;
    if (vendor && ["", previous?.key_variable].includes(fields.api_key_env.value)) {
      fields.api_key_env.value = vendor.key_variable;
    }
    previous = vendor ?? previous;
    update();
  });
  fields.auth.addEventListener("change", update);
  update();
}
