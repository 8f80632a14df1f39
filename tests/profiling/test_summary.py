"""From a trace to numbers. The expected times are worked out by hand from the trace in conftest.py."""

import pytest

from gcnrt.profiling.documents import of_profile
from gcnrt.profiling.findings import findings
from gcnrt.profiling.summary import gpu_in_use, summarize


def by_place(timeline):
    return {(row["layer"], row["direction"]): row["parts"] for row in timeline["rows"]}


def findings_of(writer):
    return findings(of_profile(writer.setting["device"], summarize(writer.trace)))


def test_the_gpu_timeline_is_its_kernels_and_the_gaps_between_them(gpu_step):
    expected = {"graph_kernels": 30, "dense": 20, "operators": 5, "optimizer": 6, "preparation": 4, "copies": 5}
    assert summarize(gpu_step.trace)["gpu"]["parts"] == expected | {"idle": 930}


def test_the_host_timeline_counts_each_moment_once(gpu_step):
    assert summarize(gpu_step.trace)["host"]["parts"] == {
        "optimizer": 140 - 15,
        "choice": 20,
        "preparation": 30,
        "allocation": 5,
        "copies": 20,
        "launches": 20 + 15 + 4 + 15 + 15,
        "dispatch": 10 + 2 + 30 + 21 + 25 + 30 + 50,
        "autograd": 380 - 30 - 50,
        "module_python": 350 - 2 - 50 - 5 - 50 - 40 - 40,
        "waiting": 35,
        "remainder": 10 + 10 + 20 + 10 + 10 + 5,
    }


def test_kernels_belong_to_the_layer_and_direction_that_launched_them(gpu_step):
    assert by_place(summarize(gpu_step.trace)["gpu"]) == {
        ("(outside modules)", ""): {"copies": 5},
        ("Net.conv", "forward"): {"graph_kernels": 10, "dense": 20, "preparation": 4},
        ("Net", "forward"): {"operators": 3},
        ("Net", "backward"): {"operators": 2},
        ("Net.conv", "backward"): {"graph_kernels": 20},
        ("(optimiser)", ""): {"optimizer": 6},
    }


def test_adding_up_a_gradient_belongs_to_the_layer_that_computed_it(gpu_step):
    assert by_place(summarize(gpu_step.trace)["host"])["Net.conv", "backward"] == {"autograd": 140 + 20, "dispatch": 50}


def test_bandwidth_is_the_bytes_that_must_move_over_the_kernels_time(gpu_step):
    forward, backward = summarize(gpu_step.trace)["aggregations"]
    assert (forward["direction"], forward["kernel"], forward["us"], backward["us"]) == ("forward", "sag", 10, 20)
    assert forward["gb_per_s"] == pytest.approx((2 * 1000 * 80 + 10_000 * 4) / 10e-6 / 1e9)
    assert forward["gathered_gb_per_s"] == pytest.approx(9000 * 80 / 10e-6 / 1e9)


GRAPH = "rows=10 columns=20 edges=100 width=8 element_bytes=4"  # A row has 32 bytes, and the CSR 440.
MAXK = "rows=10 columns=20 edges=100 width=256 k=8 element_bytes=4"  # A dense row has 1,024 bytes, and a kept one 40.


@pytest.mark.parametrize(
    "name, part, least, gathered",
    [
        (f"attention kernel=sag transposed=0 {GRAPH} heads=2 gathered=1", "graph_kernels", 30 * 32 + 440, 3200),
        (f"attention kernel=sag transposed=0 {GRAPH} heads=2 gathered=2", "graph_kernels", 60 * 32 + 440, 6400),
        (f"attention_by_target kernel=sag transposed=0 {GRAPH} heads=2 gathered=2", "graph_kernels", 2680, 6400),
        (f"attention_by_source kernel=sag transposed=1 {GRAPH} heads=2 gathered=1", "graph_kernels", 1720, 3200),
        (f"edge_op kernel=edges transposed=0 {GRAPH} heads=1 gathered=2 tensor_bytes=900", "graph_kernels", 1700, 6400),
        (f"edge_reduction kernel=sag {GRAPH} heads=1 gathered=1 tensor_bytes=900", "graph_kernels", 1340, 3200),
        (f"edge_softmax kernel=sag transposed=1 {GRAPH} heads=1 gathered=1", "graph_kernels", 6400 + 440, 3200),
        ("linear kernel=hytis rows=10 in=4 out=5 element_bytes=2", "dense", 2 * 110, None),
        ("typed_linear kernel=product rows=10 types=3 heads=2 in=4 out=5 element_bytes=4", "dense", 8 * 150, None),
        ("maxk kernel=select rows=10 width=256 k=8 element_bytes=4", "selection", 10 * 1064, None),
        ("maxk kernel=sample rows=10 width=300 k=8 element_bytes=4", "selection", 10 * (32 + 48), None),
        (f"maxk_aggregate kernel=spgemm transposed=0 {MAXK}", "graph_kernels", 10240 + 800 + 440, 4000),
        (f"maxk_aggregate kernel=dense transposed=1 {MAXK}", "graph_kernels", 400 + 20480 + 440, 102400),
    ],
)
def test_each_primitive_has_its_part_and_its_bytes(writer, name, part, least, gathered):
    writer.kernel("any", 100, 101, external_id=writer.op(f"gcnrt::{name}", 10, 20))
    summary = summarize(writer.trace)
    (row,) = summary["primitives"]
    assert (row["primitive"], row["direction"], summary["aggregations"]) == (name.split()[0], "forward", [])
    assert summary["gpu"]["parts"] == {part: 1, "idle": 999}
    assert (row["gb_per_s"], row["gathered_gb_per_s"]) == (least / 1e3, gathered and gathered / 1e3)
    assert f"`{row['primitive']}`, takes 1.00 µs" in " ".join(findings_of(writer))


def test_a_primitive_of_a_later_gcnrt_counts_as_a_graph_kernel_and_has_no_row(writer):
    writer.kernel("any", 100, 101, external_id=writer.op("gcnrt::novel kernel=sag shape=round", 10, 20))
    summary = summarize(writer.trace)
    assert (summary["gpu"]["parts"]["graph_kernels"], summary["primitives"]) == (1, [])


def test_a_replays_typed_products_and_selections_are_told_from_its_graph_kernels(writer):
    replay = writer.call("cudaGraphLaunch", 10, 30)
    writer.kernel("void gcnrt::(anonymous namespace)::multiply_pieces<4>(gcnrt::TypedGemm)", 50, 51, replay)
    writer.kernel("void gcnrt::maxk::(anonymous namespace)::select_rows<float>(float const*)", 60, 62, replay)
    writer.kernel("void gcnrt::maxk::(anonymous namespace)::spgemm<float>(gcnrt::maxk::Product)", 70, 73, replay)
    assert summarize(writer.trace)["gpu"]["parts"] == {"dense": 1, "selection": 2, "graph_kernels": 3, "idle": 994}


def test_a_trace_of_the_first_release_keeps_its_parts(writer):
    replay = writer.call("cudaGraphLaunch", 10, 30)
    writer.kernel("void gcnrt::(anonymous namespace)::multiply_pieces<4>(gcnrt::TypedProduct)", 50, 51, replay)
    writer.kernel("gcnrt_mx_product", 60, 62, replay)
    assert summarize(writer.trace)["gpu"]["parts"] == {"dense": 3, "idle": 997}


def test_times_are_for_one_step_and_bandwidth_does_not_depend_on_their_number(gpu_step):
    once = summarize(gpu_step.trace)
    gpu_step.setting["steps"] = 2
    twice = summarize(gpu_step.trace)
    assert (twice["step_us"], twice["gpu"]["parts"]["idle"], twice["aggregations"][0]["calls"]) == (500, 465, 0.5)
    assert twice["aggregations"][0]["gb_per_s"] == once["aggregations"][0]["gb_per_s"]


def test_peak_memory_is_the_allocators_highest_total(gpu_step):
    assert summarize(gpu_step.trace)["memory"]["peak_bytes"] == 5000


def test_overhead_is_measured_when_the_step_was_also_timed_alone(gpu_step):
    assert summarize(gpu_step.trace)["overhead"] == {"us": 200, "unprofiled_us": 800, "measured": True}


def test_overhead_is_otherwise_the_events_times_the_cost_of_one(writer):
    writer.setting.update(unprofiled_us=None, calibration_us={"cpu": 1, "cuda": 6})
    writer.op("gcnrt::calibration cuda", -100, -50)
    for start in (-90, -80, 10, 20, 30, 40):
        writer.op("aten::add", start, start + 5)
    assert summarize(writer.trace)["overhead"]["us"] == 4 * 3


def test_a_replayed_cuda_graph_is_split_by_its_kernels_names(writer):
    replay = writer.call("cudaGraphLaunch", 10, 30)
    for index, name in enumerate(["void gcnrt::sag::pull<4>()", "sm90_xmma_gemm_f32", "vectorized_elementwise_kernel"]):
        writer.kernel(name, 100 * index + 50, 100 * index + 60, replay)
    parts = {"graph_kernels": 10, "dense": 10, "operators": 10}
    assert by_place(summarize(writer.trace)["gpu"]) == {("(CUDA graph replay)", ""): parts}
    assert "gcnrt.capture" not in findings_of(writer)[0]


def test_a_launch_timed_just_outside_its_operator_is_still_its_own(writer):
    product = writer.op("aten::mm", 10, 20)
    writer.kernel("any", 30, 40, writer.call("cudaLaunchKernel", 21, 25, product))
    assert summarize(writer.trace)["gpu"]["parts"] == {"dense": 10, "idle": 990}


def test_work_launched_before_the_window_is_left_out_and_none_runs_past_it(writer):
    writer.kernel("early", 5, 10, writer.call("cudaLaunchKernel", -20, -10))
    writer.kernel("late", 990, 1020, writer.call("cudaLaunchKernel", 900, 910))
    assert summarize(writer.trace)["gpu"]["parts"] == {"operators": 10, "idle": 990}


def test_a_copy_within_the_gpu_is_a_launch_and_one_to_the_host_first_waits(writer):
    within, back = (writer.call("cudaMemcpyAsync", *times) for times in ((10, 20), (100, 500)))
    writer.kernel("Memcpy DtoD (Device -> Device)", 30, 470, within, category="gpu_memcpy")
    writer.kernel("Memcpy DtoH (Device -> Pageable)", 470, 480, back, category="gpu_memcpy")
    summary = summarize(writer.trace)
    assert summary["host"]["parts"] == {"launches": 10, "waiting": 370, "copies": 30, "remainder": 590}
    assert summary["gpu"]["parts"] == {"operators": 440, "copies": 10, "idle": 550}


def test_of_several_gpus_the_busiest_is_shown(writer):
    writer.kernel("short", 10, 20, device=0)
    writer.kernel("long", 10, 90, device=3)
    summary = summarize(writer.trace)
    assert (gpu_in_use(writer.trace), summary["gpu"]["parts"]["idle"]) == (3, 920)
    assert "cuda:3" in summary["notes"][0]


def test_a_gpu_run_with_no_recorded_kernel_says_so(writer):
    summary = summarize(writer.trace)
    assert summary["gpu"] is None and "CUPTI" in summary["notes"][0]


def test_an_idle_gpu_is_the_first_finding(gpu_step):
    assert findings_of(gpu_step)[0].startswith("The GPU is idle 93% of the step: try `gcnrt.capture`")


def test_a_gpu_that_waits_for_data_is_not_told_to_capture(writer):
    writer.kernel("any", 900, 910, writer.call("cudaLaunchKernel", 890, 895))
    assert "outside the model" in findings_of(writer)[0]
    assert "python=True" in findings_of(writer)[-1]
