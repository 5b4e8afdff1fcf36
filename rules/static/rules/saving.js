// A form is sent once however often Save is clicked, and only while the sign-in still holds.
{
  const form = document.getElementById("editing");
  const signedOut = document.getElementById("signed-out");
  let state = "idle";

  // Signing in again changes the token, and being signed out gives the sign-in page in place of it.
  const currentToken = () =>
    fetch(`${location.pathname}?_token`)
      .then((reply) => reply.json())
      .then((answer) => answer.token)
      .catch(() => null);

  form.addEventListener("submit", async (event) => {
    if (event.submitter?.formTarget) return;
    if (state === "checked") {
      state = "sent";
      return;
    }
    event.preventDefault();
    if (state !== "idle") return;
    state = "checking";
    const token = await currentToken();
    signedOut.hidden = Boolean(token);
    state = token ? "checked" : "idle";
    if (!token) return signedOut.focus();
    form.elements.csrfmiddlewaretoken.value = token;
    form.requestSubmit(event.submitter);
  });
  // The page may come back whole from the browser's history, or stay because loading was stopped.
  addEventListener("pageshow", () => (state = "idle"));
  form.addEventListener("input", () => {
    if (state === "sent") state = "idle";
  });
}
