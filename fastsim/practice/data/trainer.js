// What only the browser can do: its history, its focus, its memory, and the help page, which must need no network.
const trainer = (() => {
  const [PHONE, SESSION, HELP, UNSENT] = ["phone", "session", "help", "unsent"].map((name) => `fastsim-practice-${name}`);
  const PASSING = ["help", "hand_in"]; // left by going back, so that Back never leads into them again
  const find = (selector) => document.querySelector(selector);
  const label = (button) => button.getAttribute("aria-label") ?? button.textContent;
  let pressed = null;
  let shown = "welcome"; // the screen on show, or under the help page
  let returningTo = null; // the same, while this script, and not the learner, is going back
  let uncounted = kept("sessionStorage", HELP); // why the help page was opened, until the server has heard of it

  addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (!button) return;
    // The second half of a double click would land on whatever has taken the button's place.
    if (event.detail > 1) return event.stopPropagation();
    const scrolled = find(".sheet")?.scrollTop;
    pressed = { label: button.dataset.move ? null : label(button), scrolled, place: history.state?.place };
  }, true);
  addEventListener("cancel", (event) => event.target.matches(".help") && closeHelp(), true);
  addEventListener("popstate", (event) => {
    const place = returningTo;
    returningTo = null;
    if (place) return record(place);
    find(".help")?.close();
    if (event.state?.place) emitEvent("went", event.state.place);
  });

  // Only that there was a message is kept, and never its words.
  addEventListener("pagehide", () => kept("sessionStorage", UNSENT, find(".composer input")?.value || find(".log .pending") ? "yes" : ""));

  // Turning a phone lays the scene out anew, at the start of the chat.
  matchMedia("(min-width: 560px)").addEventListener("change", () => find(".scene") && follow());

  function record(place) {
    if (!history.state?.place) history.replaceState({ place: "welcome" }, "");
    const { place: here, from } = history.state;
    if (returningTo) returningTo = place;
    else if (PASSING.includes(here) && from === place) {
      returningTo = place;
      history.back();
    } else if (here !== place) history.pushState({ place, from: here }, "");
  }

  function refocus() {
    setTimeout(() => {
      const last = pressed?.place === history.state?.place ? pressed : null;
      if (document.activeElement !== document.body) return;
      if (last?.scrolled) find(".sheet")?.scrollTo(0, last.scrolled);
      const [next, ...others] = [".next", ".composer input", ".composer", ".sheet", ".trainer"].map(find);
      const same = last && [...document.querySelectorAll("button")].find((button) => label(button) === last.label);
      [next, same, ...others].find(Boolean).focus({ preventScroll: true });
      find(".lesson .next, .lesson .verdict:last-child")?.scrollIntoView({ block: "nearest" });
      pressed = null;
    }, 50);
  }

  // Shows the end of the chat, but on a small screen never at the cost of the last turn's coaching.
  function follow() {
    requestAnimationFrame(() => {
      find(".scroller")?.scrollTo(0, 0);
      find(".composer")?.scrollIntoView({ block: "end" });
      const wanted = find(".composer [role=status]") ?? [...document.querySelectorAll(".coach")].pop() ?? find(".msg");
      wanted?.scrollIntoView({ block: "nearest" });
    });
  }

  // Reads what is kept under the name, after any change. A browser may be told to keep nothing.
  function kept(storage, name, value) {
    try {
      if (value) window[storage].setItem(name, value);
      else if (value === "") window[storage].removeItem(name);
      return window[storage].getItem(name);
    } catch {
      return value;
    }
  }

  function remembered() {
    const token = kept("localStorage", PHONE) ?? kept("localStorage", PHONE, crypto.getRandomValues(new Uint32Array(4)).join("-"));
    // Whoever reopens a closed tab gets its storage back too, and may be someone else.
    const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload" || document.wasDiscarded;
    if (history.state?.place === "help") isReload ? find(".help").showModal() : history.replaceState(null, "");
    // NiceGUI reloads when a call to the server times out, which with no network would take the help page away.
    const [onError] = socket.listeners("connect_error");
    socket.off("connect_error").on("connect_error", (error) => error.message === "timeout" || onError(error));
    socket.on("connect", reportHelp);
    return [token, (isReload && kept("sessionStorage", SESSION)) || "", kept("sessionStorage", UNSENT) ?? ""];
  }

  // `arrival` is "went" if the browser's Back or Forward led here, and "gone" if it led to a screen that is no more.
  function drawn(place, arrival) {
    shown = place;
    if (arrival === "gone") history.back();
    else if (arrival === "shown" && !find(".help").open) record(place);
    reportHelp();
    refocus();
  }

  function type(field, words) {
    field.value = words;
    field.dispatchEvent(new Event("input"));
  }

  // Text that the server sent to a field may have arrived just after the teacher typed there.
  const lastTyped = new WeakMap();
  document.addEventListener("input", (event) => lastTyped.set(event.target, event.target.value), true);
  function retype(id) {
    const field = document.getElementById(id);
    setTimeout(() => lastTyped.has(field) && field.value !== lastTyped.get(field) && type(field, lastTyped.get(field)));
  }

  function openHelp(cause) {
    for (const field of document.querySelectorAll("input[type=text]")) type(field, "");
    if (!find(".help").open) find(".help").showModal();
    record("help");
    uncounted = kept("sessionStorage", HELP, cause);
    reportHelp();
  }

  function closeHelp() {
    find(".help").close();
    record(shown);
    refocus();
  }

  function reportHelp() {
    if (uncounted) emitEvent("helped", uncounted);
  }

  return {
    closeHelp,
    drawn,
    follow,
    helpCounted: () => (uncounted = kept("sessionStorage", HELP, "")),
    openHelp,
    refocus,
    refocusIfPressed: () => pressed && refocus(),
    remember: (key) => kept("sessionStorage", SESSION, key),
    remembered,
    retype,
  };
})();
