"""What every family in the registry owes the analyzer."""

import pytest
import torch
from reference import DTYPES, KERNELS, random_edges, refusal, skip_if_impossible

import gcnrt


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_no_test_is_skipped_for_an_unknown_refusal(device, dtype):
    refused = {"sag": False, "sag_push": False, "spmm": False, "spmm_tc": dtype == torch.float64}
    refused |= {"auto": False, "cusparse": device == "cpu"}
    assert {kernel: refusal(kernel, device, dtype) is not None for kernel in refused} == refused


@pytest.mark.parametrize("kernel", KERNELS[1:])
def test_a_forced_family_is_the_only_candidate_and_says_what_it_does(device, kernel):
    skip_if_impossible(kernel, device)
    decision = gcnrt.explain_kernel(random_edges(300, 300, 4000, "blocks").graph(device), 32, kernel=kernel)
    (candidate,) = decision.candidates
    assert candidate.kernel == kernel and candidate.estimated_us > 0
    assert decision.reason.startswith(f"{kernel} ") and "; it was asked for" in decision.reason


def test_an_unknown_kernel_is_told_every_name():
    with pytest.raises(ValueError, match="'fastest'") as error:
        gcnrt._native.C.Choice("fastest", 0, 0, False, False)
    assert all(f"'{kernel}'" in str(error.value) for kernel in KERNELS)
