"""A record's fields are checked as they are read."""

import pytest

from gramfit._core.data.fields import Fields, Malformed


def test_a_number_beyond_float64_is_malformed():
    assert Fields({"weight": 10**300}, "moments").number("weight") == 1e300
    with pytest.raises(Malformed, match="weight"):
        Fields({"weight": 10**400}, "moments").number("weight")
