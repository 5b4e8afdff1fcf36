// The button that saves a list's order appears once a number in it has been changed.
document.addEventListener("input", ({ target }) => {
  if (target.matches(".rp-position")) target.form.hidden = false;
});
