"""What the tests of the pages share."""

from playwright.sync_api import expect


def shows(page, *texts):
    """Also that the page is no wider than the screen."""
    for text in texts:
        expect(page.get_by_text(text).filter(visible=True).first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def fits_a_phone(page):
    """No cell, badge or button lies off a phone's screen or the tablet's, even in a table that scrolls."""
    tablet = page.viewport_size
    for size in ({"width": 360, "height": 740}, tablet):
        page.set_viewport_size(size)
        assert not page.evaluate(
            """[...document.querySelectorAll("nav a, main td, main button, main .badge, dialog, #foot *")]
                .filter((each) => each.getBoundingClientRect().right > innerWidth + 1)
                .map((each) => each.textContent)"""
        )
