// Every form of the admin is sent once, only while the sign-in holds, and with the values that it shows.
{
  const notice = document.getElementById("signed-out");
  // A form whose answer opens in another tab stays on the page, and is soon wanted again.
  const BUSY_MS = { here: 30_000, elsewhere: 1000 };

  // A submit event cannot wait for a promise, so this request is synchronous. Signed out, it ends at the sign-in page.
  const signedIn = () => {
    const request = new XMLHttpRequest();
    request.open("HEAD", `${notice.dataset.check}?${Date.now()}`, false);
    try {
      request.send();
    } catch {
      return false;
    }
    return request.status === 200 && new URL(request.responseURL).pathname === notice.dataset.check;
  };

  const timers = new WeakMap();
  const release = (form) => {
    clearTimeout(timers.get(form));
    form?.removeAttribute("aria-busy");
  };

  addEventListener("submit", (event) => {
    const { target: form, submitter } = event;
    const attribute = (name) => submitter?.getAttribute(`form${name}`) ?? form.getAttribute(name);
    if (event.defaultPrevented || attribute("method")?.toLowerCase() !== "post") return;
    const answered = attribute("target") ? "elsewhere" : "here";
    // A preview in another tab must not swallow the Save that follows it.
    if (form.hasAttribute("aria-busy") && ["here", answered].includes(form.dataset.answered)) {
      return event.preventDefault();
    }
    notice.hidden = attribute("action") === notice.dataset.signOut || signedIn();
    if (!notice.hidden) return event.preventDefault();

    // Signing in again has changed the token.
    const token = document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];
    if (token && form.elements.csrfmiddlewaretoken) form.elements.csrfmiddlewaretoken.value = token;
    release(form);
    form.setAttribute("aria-busy", "true");
    form.dataset.answered = answered;
    timers.set(form, setTimeout(release, BUSY_MS[answered], form));
  });

  // The page may stay because loading was stopped, or come back whole from the browser's history.
  addEventListener("input", ({ target }) => release(target.form));
  addEventListener("pageshow", () => [...document.forms].forEach(release));

  // After Back, a browser would put old values into a page that was drawn for other ones.
  for (const form of document.forms) form.setAttribute("autocomplete", "off");
}
