import logging

import pytest

from softgrip.errors import InputError, UnavailableError
from softgrip.loops import WarnOnce


def test_each_outage_warns_once_and_no_other_error_is_swallowed(caplog):
    outage = WarnOnce(logging.getLogger("test"), "away: %s")
    for cause in ("first", "again", None, "second"):
        with outage.tolerated():
            if cause:
                raise UnavailableError(cause)
        assert outage.ongoing == bool(cause)
    assert caplog.messages == ["away: first", "away: second"]
    with pytest.raises(InputError), outage.tolerated():
        raise InputError("wrong")
