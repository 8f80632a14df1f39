"""The scheduler of dense products, which needs no GPU."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gcnrt._native import C

Form, Layout, Plan, Problem, Schedule = C.dense.Form, C.dense.Layout, C.dense.Plan, C.dense.Problem, C.dense.Schedule


def gpu(processors=132, capability=90):
    device = C.Device()
    device.is_gpu, device.capability, device.processors = True, capability, processors
    device.cycles_per_us, device.memory_bytes_per_us, device.l2_bytes = 1980, 4.8e6, 50 << 20
    return device


def times_covered(schedule, rows, columns, steps):
    counts = np.zeros((steps, rows, columns), dtype=np.int8)
    for row, column, height, width, _, first, last in schedule.tiles():
        counts[first:last, row : row + height, column : column + width] += 1
    return counts


forms = st.sampled_from(list(Form.__members__.values()))
layouts = st.sampled_from(list(Layout.__members__.values()))
sizes = st.tuples(st.integers(1, 1200), st.integers(1, 600), st.integers(1, 200))


@settings(max_examples=200)
@given(forms, layouts, sizes, st.integers(1, 20), st.data())
def test_the_tiles_of_any_plan_cover_every_output_exactly_once(form, layout, sizes, processors, data):
    shapes, steps = C.dense.tile_shapes(form, layout, 90, False), -(-sizes[2] // form.step_depth)
    coarse = data.draw(st.sampled_from(shapes))
    smaller = [shape for shape in shapes if shape[0] <= coarse[0] and shape[1] <= coarse[1]]
    fine = data.draw(st.sampled_from(smaller)) if layout == Layout.tall else None
    order = data.draw(st.tuples(st.integers(1, 12), st.booleans()))
    plan = Plan(coarse, fine, data.draw(st.integers(1, steps)), order=order)
    schedule = Schedule(Problem(form, layout, *sizes), plan, gpu(processors), False)
    assert (times_covered(schedule, *sizes[:2], steps) == 1).all()


@given(forms, layouts, sizes, st.integers(1, 20), st.sampled_from([80, 86, 90]))
def test_every_candidate_covers_every_output_exactly_once(form, layout, sizes, processors, capability):
    problem, device = Problem(form, layout, *sizes), gpu(processors, capability)
    candidates = C.dense.candidates(problem, device, C.dense.nominal_profile(problem, device, False))
    assert candidates
    for plan, _ in candidates:
        shape = (sizes[1], sizes[0]) if plan.swapped else sizes[:2]
        schedule = Schedule(problem, plan, device, False)
        assert (times_covered(schedule, *shape, -(-sizes[2] // form.step_depth)) == 1).all()


@given(forms, layouts, sizes)
def test_a_t4_has_no_candidate(form, layout, sizes):
    problem = Problem(form, layout, *sizes)
    assert C.dense.candidates(problem, gpu(40, 75), C.dense.nominal_profile(problem, gpu(40, 80), False)) == []


def test_full_waves_are_coarse_and_the_rest_is_fine():
    problem = Problem(Form.float32, Layout.tall, 128 * (2 * 132 + 5), 128, 64)
    tiles = Schedule(problem, Plan((128, 128), (64, 32)), gpu(), False).tiles()
    assert [tuple(tile[2:4]) for tile in tiles] == [(128, 128)] * 2 * 132 + [(64, 32)] * 5 * 8


@pytest.mark.parametrize(("extra_tiles", "has_two_levels"), [(0, False), (5, True), (131, False)])
def test_two_levels_are_chosen_for_a_last_wave_that_is_nearly_empty(extra_tiles, has_two_levels):
    problem = Problem(Form.float32, Layout.tall, 128 * (4 * 132 + extra_tiles), 128, 512)
    plan = C.dense.choose(problem, gpu(), C.dense.nominal_profile(problem, gpu(), False))[1]
    assert (plan.fine is not None) == has_two_levels


def test_a_weight_gradient_fills_the_gpu_with_slices():
    problem = Problem(Form.float32, Layout.deep, 256, 256, 300_000)
    plan = C.dense.choose(problem, gpu(), C.dense.nominal_profile(problem, gpu(), False))[1]
    assert 120 <= len(Schedule(problem, plan, gpu(), False).tiles()) <= 132


@settings(max_examples=200)
@given(st.integers(1, 20), st.integers(1, 20), st.integers(7, 60), st.integers(1, 22), st.booleans())
def test_the_traffic_model_counts_each_waves_distinct_panels(down, across, processors, width, of_columns):
    problem = Problem(Form.bfloat16, Layout.tall, 128 * down, 64 * across, 256)
    schedule = Schedule(problem, Plan((128, 64), order=(width, of_columns)), gpu(processors), False)
    tiles = schedule.tiles()
    waves = [tiles[first : first + processors] for first in range(0, len(tiles), processors)]
    lines = sum(128 * len({tile[0] for tile in wave}) + 64 * len({tile[1] for tile in wave}) for wave in waves)
    assert schedule.traffic() == lines * 256 * 2


def test_a_square_product_is_ordered_for_less_traffic_than_row_order():
    problem = Problem(Form.bfloat16, Layout.tall, 8192, 8192, 8192)
    modelled, by_rows = (Schedule(problem, Plan((128, 256), order=order), gpu(), False) for order in (None, (1, False)))
    assert modelled.traffic() < 0.6 * by_rows.traffic()


def test_a_small_weight_keeps_row_order():
    problem = Problem(Form.float32, Layout.tall, 300_000, 256, 256)
    assert Schedule(problem, Plan((128, 128)), gpu(), False).order == (1, False)


@pytest.mark.parametrize(
    ("form", "columns", "depth", "alignment", "capability", "widths"),
    [
        ("bfloat16", 256, 256, 16, 90, [256, 128, 64]),
        ("float16", 72, 384, 16, 90, [128, 64]),
        ("bfloat16", 256, 512, 16, 90, [64]),
        ("bfloat16", 256, 600, 16, 90, []),
        ("bfloat16", 256, 256, 8, 90, []),
        ("bfloat16", 256, 256, 16, 80, []),
        ("tf32", 64, 64, 16, 90, []),
    ],
)
def test_a_weight_is_stationary_where_it_fits(form, columns, depth, alignment, capability, widths):
    problem, device = (
        Problem(Form.__members__[form], Layout.tall, 5000, columns, depth, alignment),
        gpu(132, capability),
    )
    plans = C.dense.stationary_plans(problem, device)
    assert [plan.coarse for plan in plans] == [(64, width) for width in widths]
    assert all(Schedule(problem, plan, device, False).blocks % -(-columns // plan.coarse[1]) == 0 for plan in plans)


def test_without_a_profile_the_choice_is_cublas():
    problem = Problem(Form.float32, Layout.tall, 300_000, 256, 256)
    ours, plan, _, _, reason = C.dense.choose(problem, gpu(), C.dense.Profile([], []))
    assert (ours, plan) == (False, None)
    assert "gcnrt tune" in reason


@pytest.mark.parametrize("capability", [80, 86, 89, 100, 120])
@pytest.mark.parametrize("form", Form.__members__.values())
def test_without_a_profile_large_products_have_plans_to_autotune(capability, form):
    device, nothing = gpu(60, capability), C.dense.Profile([], [])
    assert not C.dense.contenders(Problem(form, Layout.tall, 100, 16, 16), device, nothing)
    for problem in Problem(form, Layout.tall, 300_000, 256, 256), Problem(form, Layout.deep, 256, 256, 300_000):
        plans = C.dense.contenders(problem, device, nothing)
        assert plans and all(Schedule(problem, plan, device, False).blocks <= 60 for plan in plans)


@pytest.mark.parametrize(
    ("layout", "plan", "message"),
    [
        ("tall", {"coarse": (128, 256)}, "no tile of 128x256 .* there are 128x128"),
        ("tall", {"coarse": (64, 64), "fine": (128, 16)}, "must fit inside"),
        ("tall", {"coarse": (64, 64), "slices": 5}, "5 slices, but there must be from 1 to 4"),
        ("tall", {"coarse": (64, 64), "swapped": True}, "only a deep GEMM"),
        ("tall", {"coarse": (64, 64), "order": (0, False)}, "at least 1 wide"),
        ("deep", {"coarse": (128, 64), "fine": (64, 64)}, "one level"),
    ],
)
def test_a_plan_that_cannot_run_is_refused(layout, plan, message):
    with pytest.raises(ValueError, match=message):
        Schedule(Problem(Form.float32, Layout.__members__[layout], 500, 500, 100), Plan(**plan), gpu(), False)
