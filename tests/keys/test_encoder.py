"""The key encoder against Python's own dict."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramfit._core.data.dictionary import Dictionary, sorted_levels
from gramfit._core.data.key_table import KeyTable
from gramfit._core.data.labels import objects_of
from gramfit._core.data.levels import Encoder

CENTRES = st.sampled_from([0, -5000, 10**6, 2**63 - 3001, -(2**63) + 3000])
BLOCKS = st.lists(st.tuples(CENTRES, st.sampled_from([1, 30, 3000]), st.integers(0, 2500)), min_size=1, max_size=6)


@given(BLOCKS, st.integers(0, 99))
def test_a_key_keeps_its_number_whether_the_table_is_direct_or_hashed(blocks, seed):
    rng, table, known = np.random.default_rng(seed), KeyTable(np.zeros(0, np.int64)), {}
    for centre, spread, count in blocks:
        keys = centre + rng.integers(-spread, spread, count)
        assert table.find(keys).tolist() == [known.get(key, -1) for key in keys.tolist()]
        codes = table.encode(keys)
        assert [known.setdefault(key, code) for key, code in zip(keys.tolist(), codes, strict=True)] == codes.tolist()
        assert table.keys.tolist() == sorted(known, key=known.get)


@given(st.integers(1, 3), st.integers(0, 99))
def test_levels_of_several_columns_are_found_again(width, seed):
    rng, encoder = np.random.default_rng(seed), Encoder(width)
    pools = [np.arange(-3, 40), np.array(["a", "b", "é", ""]), np.array([0.5, 0.1, 7.0])][:width]
    blocks = [[rng.choice(pool, count) for pool in pools] for count in (50, 0, 300, 20)]
    codes = [encoder.encode(block) for block in blocks[:3]]
    levels = encoder.levels()
    keys = list(zip(*(column.tolist() for column in levels.columns), strict=True))
    assert len(set(keys)) == len(keys)
    for block, own in zip(blocks, codes, strict=False):
        assert [keys[code] for code in own] == list(zip(*block, strict=True))
    assert levels.find(blocks[3]).tolist() == [keys.index(k) if k in keys else -1 for k in zip(*blocks[3], strict=True)]
    assert [keys[k] for k in levels.order()] == sorted(keys)


DAY = datetime.datetime(2024, 3, 1)
SAME = [
    [4, 4.0, "4", np.uint8(4), decimal.Decimal("4.00")],
    [0.1, np.float32(0.1), float(np.float32(0.1)), "0.1", decimal.Decimal("0.10")],
    [1234.567, np.float32(1234.567)],
    [True, "True", np.True_],
    [DAY, DAY.date(), "2024-03-01", "2024-03-01T01:00+01:00", "2024-03-01 00:00:00.000Z", np.datetime64(DAY, "ns")],
    [pd.Timestamp("2024-03-01 09:00:00.000000001+09:00"), np.datetime64("2024-03-01T00:00:00.000000001")],
    [datetime.timedelta(1, 3600), pd.Timedelta("25h"), np.timedelta64(25 * 3600 * 10**9, "ns")],
    [-datetime.timedelta(hours=1), pd.Timedelta("-1h")],
    [2**63 + 1, str(2**63 + 1)],
    ["04"],
    ["4.0"],
    [2**63],
    [1000000.125],
    [1000000.1],
    ["2024-03-01-01"],
    ["2024-02-30"],
    ["2024-03"],
]


def test_spellings_of_one_key_and_no_others_share_a_number():
    for turn in range(3):
        dictionary = Dictionary()
        dictionary.add_values([own[turn % len(own)] for own in SAME])
        for code, own in enumerate(SAME):
            assert dictionary.find_values(own).tolist() == [code] * len(own), own
            assert dictionary.encode(objects_of(own)).tolist() == [code] * len(own), own


def test_the_spelling_that_is_shown_does_not_depend_on_the_order():
    levels = ["2024-03-02 00:00:00", "2024-03-01T23:00:00-01:00", "2024-03-02", "2024-03-02 00:30:00+01:00"]
    assert sorted_levels(levels) == sorted_levels(levels[::-1]) == ("2024-03-02 00:30:00+01:00", "2024-03-02")
    assert sorted_levels([True, 2, 1.0, 0.5]) == sorted_levels([0.5, 1, 2, True]) == (0.5, 1, 2)


def test_what_may_or_may_not_be_one_key_is_refused():
    with pytest.raises(ValueError, match="differ only as float64 and float32 do"):
        sorted_levels([1 / 3, float(np.float32(1 / 3))])
    with pytest.raises(ValueError, match="Some keys are times, such as '2024-03-01', and others are numbers"):
        sorted_levels(["2024-03-01", 20240301])


@pytest.mark.parametrize("rare", [[], [-7, 900], [2**62, -(2**63)], range(1000, 90_000)])
def test_a_long_column_of_small_integers_keeps_the_keys_that_a_sample_misses(rare, rng):
    column = rng.integers(0, 200, 600_000)
    column[1 : 1 + 3 * len(rare) : 3] = rare
    encoder = Encoder(1)
    codes = encoder.encode([column])
    assert len(encoder) == 200 + len(rare) and np.array_equal(encoder.levels().columns[0][codes], column)
