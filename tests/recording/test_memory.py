import torch
from hypothesis import given
from hypothesis import strategies as st

from gcnrt.recording.memory import Memory

ranges = st.tuples(st.integers(0, 30), st.integers(0, 6)).map(lambda pair: range(pair[0], sum(pair)))


@given(st.lists(ranges, max_size=8), st.lists(ranges, min_size=20, max_size=20))
def test_overlaps_are_those_of_sets_of_addresses(held, asked):
    whole = torch.zeros(36)
    memory = Memory(torch.from_dlpack(whole[each.start : each.stop]) for each in held)
    for each in asked:
        assert memory.overlaps(whole[each.start : each.stop]) == any({*each} & {*other} for other in held)
