"""What every screen must pass: nothing clipped, no serious finding from axe-core, and all within a keyboard's reach.

With FASTSIM_SCREENSHOTS set to a folder, each screen that is checked is also saved there, for a look by eye.
"""

import os
from pathlib import Path

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

NARROW = {"width": 320, "height": 568}
PROJECTOR = {"width": 1280, "height": 720}
_CLIPPED = """(scrolling) => {
  const found = [...document.querySelectorAll("html, .sheet, .scroller, .composer, .cast")]
    .filter((box) => box.scrollWidth > box.clientWidth + 1)
    .map((box) => `${box.tagName} ${box.className} scrolls sideways`);
  const walker = document.createTreeWalker(document.querySelector("#app"), NodeFilter.SHOW_TEXT), range = new Range();
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement;
    if (!node.data.trim() || !parent.checkVisibility()) continue;
    if (parent.closest(`svg, .q-icon, .q-field__label, ${scrolling}`)) continue;
    range.selectNodeContents(node);
    const text = range.getBoundingClientRect();
    for (let box = parent; box && text.width; box = box.parentElement) {
      const { left, right, width } = box.getBoundingClientRect();
      if (width && (text.left < left - 2 || text.right > right + 2)) { found.push(node.data); break; }
    }
  }
  return found;
}"""
_SERIOUS = """async () => (await axe.run({ resultTypes: ["violations"], preload: false })).violations
  .filter((rule) => ["serious", "critical"].includes(rule.impact))
  .flatMap(({ id, nodes }) => nodes.map((node) =>
    `${id}: ${node.html.slice(0, 160)} ${node.any[0]?.message ?? ""}`))"""
_SETTLED = """async () => {
  await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
  const moving = document.getAnimations().filter((each) => each.effect.getTiming().iterations !== Infinity);
  await Promise.allSettled(moving.map((each) => each.finished));
}"""


def clipped(page, scrolling="none"):
    """The text that sticks out of its box, but for what is inside `scrolling`, a selector."""
    return page.evaluate(_CLIPPED, scrolling)


def serious_findings(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    return page.evaluate(_SERIOUS)


def check_screen(page, name, *, scrolling="none", whole=False):
    """At both widths. axe-core, which is slow, looks at the page's own."""
    own = page.viewport_size
    for viewport in (NARROW if own == PROJECTOR else PROJECTOR, own):
        page.set_viewport_size(viewport)
        page.evaluate(_SETTLED)
        if folder := os.environ.get("FASTSIM_SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}-{viewport['width']}.png", full_page=whole)
        assert not (found := clipped(page, scrolling)), (name, viewport, found)
    assert not (found := serious_findings(page)), "\n".join([name, *found])


def tab_to(target):
    """Press Tab alone until the target has the focus."""
    expect(target).to_be_visible()
    for _ in range(150):
        if target.evaluate("(element) => element === document.activeElement"):
            return target.page.keyboard
        target.page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")


def by_keyboard(page, name, role="button"):
    tab_to(page.get_by_role(role, name=name).first).press("Space" if role == "checkbox" else "Enter")
