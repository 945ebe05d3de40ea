"""What the views from one stop have offered, and which ripe fruit another view might."""

import time
from collections import Counter
from collections.abc import Callable

from softgrip.api.enums import Maturity, Outcome, Reason
from softgrip.api.results import Pick, View

_PLAIN_VIEW = 0.82  # the share of a fruit; with less in view, its size and place are often wrong
_A_VIEW_MAY_HELP = {
    Reason.HIDDEN,
    Reason.CROWDED,
    Reason.UNKNOWN_SCALE,
    Reason.CANNOT_DETACH,
    Reason.SIZE_OUT_OF_RANGE,
}
_PLAN_STANDS = {None, Reason.HIDDEN, Reason.UNKNOWN_SCALE, Reason.WAITING}
_FRESH_S = 25.0  # a plan that is offered has at least 30 s to live, and the fingers open for no expired one
_HALF_HIDDEN_TRIES = 2  # a quick grip often slides off, and the next is firmer
_MOST_TURNS = 4  # for one fruit, whatever ends them


class Offers:
    """Owns them by fruit. An offer stands while its fruit is out of sight."""

    def __init__(self, can_wait: Callable[[Pick], bool]) -> None:
        """`can_wait` says whether the next stop will have a better view of a fruit."""
        self.doubtful: dict[str, Pick] = {}
        self._can_wait = can_wait
        self._offers: dict[str, Pick] = {}  # the best first
        self._offered_s: dict[str, float] = {}
        self._turns: Counter[str] = Counter()

    def note(self, view: View) -> None:
        fresh = {}
        for pick in (*view.picks, *view.others):
            earlier = self._offers.get(pick.fruit_id)
            if withdraws(pick):
                self._offers.pop(pick.fruit_id, None)
            elif earlier and is_plain(earlier) and not is_plain(pick):
                continue
            if pick.outcome is Outcome.PLANNED:
                fresh[pick.fruit_id] = pick
                self._offered_s[pick.fruit_id] = time.monotonic()
            known = self.doubtful.pop(pick.fruit_id, pick)
            may_help = pick.reason in _A_VIEW_MAY_HELP and pick.fruit.maturity is Maturity.MATURE
            if (may_help or earlier or pick.outcome is Outcome.PLANNED) and not is_plain(pick):
                self.doubt(pick if pick.fruit.position_m else known)
        self._offers = fresh | {key: pick for key, pick in self._offers.items() if key not in fresh}

    def doubt(self, pick: Pick) -> None:
        if not self._can_wait(pick):
            self.doubtful[pick.fruit_id] = pick

    def take(self, *, half_hidden: bool) -> Pick | None:
        """The next to try. A `half_hidden` one is tried only from the stop that is nearest to it."""
        for fruit_id in [key for key in self._offers if time.monotonic() > self._offered_s[key] + _FRESH_S]:
            self.doubt(self._offers.pop(fruit_id))
        for fruit_id, pick in self._offers.items():
            is_last_chance = half_hidden and not self._can_wait(pick)
            is_due = is_plain(pick) or (is_last_chance and pick.misses < _HALF_HIDDEN_TRIES)
            if is_due and self._turns[fruit_id] < _MOST_TURNS:
                self._turns[fruit_id] += 1
                self.doubtful.pop(fruit_id, None)
                return self._offers.pop(fruit_id)
        return None


def is_plain(pick: Pick) -> bool:
    """Whether it is on offer, from a view that showed most of it."""
    return pick.outcome is Outcome.PLANNED and pick.fruit.visible_share >= _PLAIN_VIEW


def withdraws(pick: Pick) -> bool:
    """Whether this verdict puts an end to an earlier offer of the fruit."""
    return pick.reason not in _PLAN_STANDS or pick.outcome not in (Outcome.PLANNED, Outcome.REFUSED)
