// What only the browser can do: its history, its focus, and remembering a learner's key.
const trainer = (() => {
  const KEY = "fastsim-practice";
  const PASSING = ["help", "hand_in"]; // left by going back, so that Back never leads into them again
  const label = (button) => button.getAttribute("aria-label") ?? button.textContent;
  let pressed = null;
  let returningTo = null; // the screen on show, while this script, and not the learner, is going back

  addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (!button) return;
    // The second half of a double click would land on whatever has taken the button's place.
    if (event.detail > 1) return event.stopPropagation();
    const scrolled = document.querySelector(".sheet")?.scrollTop;
    pressed = { label: button.dataset.move ? null : label(button), scrolled, place: history.state?.place };
  }, true);
  addEventListener("popstate", (event) => {
    const shown = returningTo;
    returningTo = null;
    if (shown) record(shown);
    else if (event.state?.place) emitEvent("went", event.state.place);
  });

  function record(place) {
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
      if (last?.scrolled) document.querySelector(".sheet")?.scrollTo(0, last.scrolled);
      const [next, ...others] = [".next", ".composer input", ".composer", ".sheet", ".trainer"].map((s) => document.querySelector(s));
      const same = last && [...document.querySelectorAll("button")].find((button) => label(button) === last.label);
      [next, same, ...others].find(Boolean).focus({ preventScroll: true });
      document.querySelector(".lesson .next, .lesson .verdict:last-child")?.scrollIntoView({ block: "nearest" });
      pressed = null;
    }, 50);
  }

  function stored(use) {
    try {
      return use(localStorage);
    } catch {
      return null; // a browser that is told to keep nothing
    }
  }

  function drawn(place, key) {
    if (key) stored((storage) => storage.setItem(KEY, key));
    if (!history.state?.place) history.replaceState({ place: "welcome" }, "");
    if (place) record(place);
    refocus();
  }

  return {
    drawn,
    refocus,
    refocusIfPressed: () => pressed && refocus(),
    remembered: () => stored((storage) => storage.getItem(KEY)),
  };
})();
