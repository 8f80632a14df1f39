import threading

import pytest
import torch

import gcnrt
from gcnrt._native import C
from gcnrt.graph.decision import from_native


def ran(**arguments):
    gcnrt.aggregate(gcnrt.Graph([[0, 1], [1, 2]]), torch.ones(3, 4), **arguments)
    return from_native(C.last_decision()).candidates[0]


def test_options_nest_and_a_calls_own_choice_comes_first():
    with gcnrt.options(kernel="sag", group_size=5):
        with gcnrt.options(group_size=7):
            assert (ran().kernel, ran().group_size) == ("sag", 7)
        assert ran().group_size == 5
        assert ran(kernel="sag_push").kernel == "sag_push"
        with gcnrt.options(kernel="auto"):
            assert "asked for" not in gcnrt.explain_kernel(gcnrt.Graph([[0], [1]]), 4).reason


def test_a_group_size_alone_selects_the_kernel_that_has_groups():
    assert (ran(group_size=3).kernel, ran(group_size=3).group_size) == ("sag", 3)


def test_the_backward_pass_keeps_the_forward_passes_options():
    x = torch.ones(3, 4, requires_grad=True)
    with gcnrt.options(kernel="spmm_tc"):
        y = gcnrt.aggregate(gcnrt.Graph([[0, 1], [1, 2]]), x)
    ran(kernel="sag")
    y.sum().backward()
    assert from_native(C.last_decision()).kernel == "spmm_tc"


def test_options_belong_to_one_thread():
    seen = []
    with gcnrt.options(kernel="spmm_tc"):
        thread = threading.Thread(target=lambda: seen.append(ran().kernel))
        thread.start()
        thread.join()
    assert seen == [ran().kernel] != ["spmm_tc"]


@pytest.mark.parametrize("option", [{"kernel": "best"}, {"precision": "int3"}, {"threads_per_block": 50}])
def test_a_bad_option_is_refused_at_once(option):
    with pytest.raises(ValueError, match=str(*option.values())), gcnrt.options(**option):
        pass
