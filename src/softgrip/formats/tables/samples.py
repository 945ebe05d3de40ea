"""Sample ids, which one table writes as B-07 and another as b7.csv."""

import re
import unicodedata
from collections.abc import Sequence

_SUFFIX = re.compile(r"\.(csv|txt|tab|tsv|tra|dat|xls[xm]?|jpe?g|png|tiff?|bmp|webp)$")


class SampleIndex:
    """Finds a table's rows by sample id: as written if it can, and else whatever the case or padding."""

    def __init__(self, ids: Sequence[str]) -> None:
        self._rows: dict[str | tuple[str, ...], list[int]] = {}
        for row, name in enumerate(ids):
            for key in (_plain(name), _parts(name)):
                self._rows.setdefault(key, []).append(row)

    def rows(self, *names: str) -> list[int]:
        """Those of the first name that has any."""
        keys = (key for name in names if _parts(name) for key in (_plain(name), _parts(name)))
        return next((self._rows[key] for key in keys if key in self._rows), [])


def _plain(name: str) -> str:
    """A leading quote is how a spreadsheet, and softgrip, keep a cell as text."""
    return _SUFFIX.sub("", unicodedata.normalize("NFKC", name).strip().lstrip("'").casefold())


def _parts(name: str) -> tuple[str, ...]:
    parts = re.findall(r"\d+|[^\d\s_.:-]+", re.sub(r"^(\d+)[.,]0$", r"\1", _plain(name)))
    return tuple(part.lstrip("0") or "0" for part in parts)
