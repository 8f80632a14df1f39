"""The HTML report, as text and in a browser."""

import html
import json
import re
import shutil
import subprocess

import pytest
import torch

import gcnrt
from gcnrt.profiling import documents, study
from gcnrt.profiling.report import render
from gcnrt.profiling.summary import summarize

ODD_NAME = '<img src="missing.png"></title><script>document.title = 1</script>&amp;' + "long" * 30

# The report allows no script, so a page around it does the measuring.
FRAME = """<!doctype html><body>{frames}<script>
onload = () => {{
  document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {{
    const page = frame.contentDocument, width = name => page.querySelector(name).getBoundingClientRect().width;
    return {{
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      text: page.body.innerText,
      foreign: page.querySelectorAll("img, script, link, iframe").length,
      fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
      picture: width("svg.adjacency"),
      idle: page.querySelector(".idle") && width(".stack .idle") / width(".stack.tall"),
    }};
  }}));
}};
</script>"""


@pytest.fixture
def entry():
    sections = study.study(gcnrt.Graph(torch.randint(200, (2, 1000)), 200), 8)
    times = {"sag": 10, "spmm": 25, "cusparse": 40, "spmm_tc": None}
    rows = {name: {"us": us, "obstacle": None if us else "It needs TF32."} for name, us in times.items()}
    sections["kernels"].update(times=rows, chosen="sag", baseline="cusparse")
    sections["tuning"].update(threads_per_block=[128, 256], us=[[20, 10, 12, 15, 30, None], [21, 11, 13, 16, 31, 90]])
    sections["tuning"]["group_sizes"] = [4, 8, 16, 32, 64, 256]
    sections["tuning"]["chosen"] = {"group_size": 8, "threads_per_block": 128}
    return {"name": ODD_NAME, "stand_in": True, "notes": [ODD_NAME], **sections}


@pytest.fixture
def profile(gpu_step, entry):
    gpu_step.setting["modules"][1]["name"] = ODD_NAME
    return documents.of_profile(gpu_step.setting["device"], summarize(gpu_step.trace)) | entry


@pytest.fixture
def bench(gpu_step, entry):
    ours = {"us": 500, "peak_bytes": 1 << 20, "obstacle": None}
    training = {
        "widths": [4, 8, 2],
        "gcnrt": ours,
        "pyg": {"us": None, "peak_bytes": None, "obstacle": "out of memory"},
    }
    graphs = [
        entry | {"training": training},
        entry | {"name": "other", "training": training | {"pyg": ours | {"us": 400}}},
    ]
    return documents.new("bench", gpu_step.setting["device"]) | {"width": 8, "planned": [1, 2, 3], "graphs": graphs}


def words_of(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page.partition("<body>")[2])).split())


def test_findings_come_first_and_then_the_sections_in_order(profile):
    titles = re.findall("<h2>(.*?)</h2>", render(profile))
    assert titles[:5] == ["Findings", "Where the time goes", "By layer", "The graph", "Kernels compared"]


def test_kernels_are_normalised_to_sag_with_the_choice_marked(profile):
    words = words_of(render(profile))
    assert "sag chosen 1.00× · 10.0 µs spmm 2.50× · 25.0 µs cusparse baseline 4.00× · 40.0 µs" in words
    assert "spmm_tc It needs TF32." in words


def test_the_heat_map_is_relative_to_its_best_cell(profile):
    assert "128 2.00× 1.00× 1.20× 1.50× 3.00× - 256 2.10×" in words_of(render(profile))


def test_a_benchmark_tells_of_losses_failures_and_stand_ins(bench):
    words = words_of(render(bench))
    for fact in ("4.00× the speed of cuSPARSE", "0.80× the speed of PyG", "PyG ran out of memory", "1 graph to go"):
        assert fact in words
    assert "generated stand-in" in words


def test_a_report_made_from_saved_json_is_the_same(profile, tmp_path):
    documents.save(tmp_path / "saved.json", profile)
    assert render(documents.load(tmp_path / "saved.json")) == render(profile)


def test_in_a_browser_it_fits_wide_and_narrow_fetches_nothing_and_names_stay_text(profile, bench, tmp_path):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("needs Chromium")
    frames = ""
    for document in (profile, bench):
        documents.save(tmp_path / f"{document['kind']}.html", document)
        frames += "".join(f'<iframe src="{document["kind"]}.html" width="{width}"></iframe>' for width in (1280, 360))
    (tmp_path / "frame.html").write_text(FRAME.format(frames=frames))
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--allow-file-access-from-files"]
    offline = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [
        browser,
        *flags,
        *offline,
        f"--user-data-dir={tmp_path}/user",
        "--dump-dom",
        f"file://{tmp_path}/frame.html",
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    views = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert [(view["overflow"], view["foreign"], view["fetched"]) for view in views] == [(0, 0, 0)] * 4
    assert all(ODD_NAME in view["text"] and view["picture"] >= 250 for view in views)
    assert [view["idle"] for view in views[:2]] == pytest.approx([0.93, 0.93], abs=0.005)
