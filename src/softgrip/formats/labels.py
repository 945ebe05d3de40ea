"""Words that people type to name a kind of thing: a treatment, a block, a cultivar, a class."""

import unicodedata


def plain_label(text: str) -> str:
    """The same for Duke, DUKE, 'Duke' and Duke., at any width, and however an accent is encoded."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).strip(".'\"\u2018\u2019 ").lower()
