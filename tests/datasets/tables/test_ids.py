import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gcnrt.datasets.tables.ids import number_integers, number_words


def assert_numbered_in_sorted_order(values, numbers, distinct):
    assert distinct.tolist() == sorted(set(values))
    assert distinct[numbers].tolist() == values


@given(st.lists(st.text("ab", max_size=20), min_size=1), st.sampled_from([2, 1000]))
def test_words_are_numbered_in_sorted_order(monkeypatch, words, per_partition):
    monkeypatch.setattr("gcnrt.datasets.tables.ids.WORDS_PER_PARTITION", per_partition)
    assert_numbered_in_sorted_order(words, *number_words([pa.array(words)[:1], pa.array(words)[1:]]))


@given(st.lists(st.integers(-3, 9), min_size=1) | st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1))
def test_integers_are_numbered_in_order(ids):
    numbers = np.array(ids)
    assert_numbered_in_sorted_order(ids, numbers, number_integers(numbers))


@pytest.mark.parametrize("as_words", [False, True])
def test_many_ids_are_numbered_across_partitions_and_chunks(as_words):
    ids = np.random.default_rng(0).integers(150_000, size=300_000) << 30
    values = [str(value) for value in ids] if as_words else ids.tolist()
    chunks = [pa.array(values)[at : at + 70_000] for at in range(0, len(values), 70_000)]
    numbers, distinct = number_words(chunks) if as_words else (ids, number_integers(ids))
    assert_numbered_in_sorted_order(values, numbers, distinct)


def test_an_accent_is_the_same_stored_apart_or_joined():
    assert number_words([pa.array(["e\u0301", "\u00e9"])])[0].tolist() == [0, 0]
