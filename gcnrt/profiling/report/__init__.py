"""A document as one HTML page, which has no script and fetches nothing."""

from collections.abc import Iterator
from importlib.resources import files

from markupsafe import Markup

from gcnrt.profiling.findings import findings
from gcnrt.profiling.report import graph_sections, profile_sections
from gcnrt.profiling.report.markup import Content, section, sentence, tag
from gcnrt.profiling.trace import Json

_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)


def render(document: Json) -> str:
    is_bench = document["kind"] == "bench"
    title = document.get("name") or ("Kernels and training steps" if is_bench else "Profile")
    about = [document.get("model"), document["device"]["name"], *map(" ".join, document["versions"].items())]
    header = tag(
        "header",
        tag("p.kicker", f"gcnrt {document['kind']}"),
        tag("h1", title, _stand_in_badge(document)),
        tag("p.lead", " · ".join(filter(None, about))),
    )
    found = tag("ol.findings", (tag("li", sentence(each)) for each in findings(document)))
    body = _bench(document) if is_bench else _profile(document)
    style = Markup(files(__name__).joinpath("style.css").read_text(encoding="utf-8"))
    head = tag("head", _HEAD, tag("title", f"{title} · gcnrt"), tag("style", style))
    page = tag("body", tag("main", header, section("Findings", None, found), body))
    return f"<!doctype html>\n{tag('html', head, page, lang='en')}\n"


def _stand_in_badge(entry: Json) -> Content:
    return (" ", tag("small.badge", "generated stand-in")) if entry.get("stand_in") else None


def _notes(notes: list[str]) -> Content:
    return tag("ul.notes", (tag("li", note) for note in notes)) if notes else None


def _profile(document: Json) -> Iterator[Content]:
    profile, device = document["profile"], document["device"]
    yield profile_sections.tiles(profile, device)
    if document.get("maxk"):
        yield profile_sections.maxk(document["maxk"])
    yield profile_sections.decomposition(profile)
    yield profile_sections.layers(profile)
    if "graph" in document:
        yield section("The graph", None, graph_sections.graph_figures(document["graph"]))
    if "kernels" in document:
        method = graph_sections.kernel_method(document["kernels"]["width"], device)
        yield section("Kernels compared", method, graph_sections.kernel_figures(document))
    yield profile_sections.primitives(profile, device)
    if notes := [*document.get("notes", []), *profile["notes"]]:
        yield section("Notes", None, _notes(notes))


def _bench(document: Json) -> Iterator[Content]:
    yield graph_sections.bench_overview(document)
    yield section(
        "Each graph", None, (_bench_entry(entry, index == 0) for index, entry in enumerate(document["graphs"]))
    )


def _bench_entry(entry: Json, is_open: bool) -> Markup:
    return tag(
        "details.graph",
        tag("summary", entry["name"], _stand_in_badge(entry)),
        tag("p.error", entry["error"]) if entry.get("error") else None,
        graph_sections.graph_figures(entry["graph"]) if "graph" in entry else None,
        graph_sections.kernel_figures(entry) if "kernels" in entry else None,
        graph_sections.training_table(entry["training"]) if "training" in entry else None,
        _notes(entry["notes"]),
        **({"open": ""} if is_open else {}),
    )
