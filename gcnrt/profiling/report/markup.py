"""Builds HTML and SVG. Every string is escaped unless `tag` made it, so no name can become markup."""

from collections.abc import Iterable
from typing import TypeAlias

from markupsafe import Markup, escape

from gcnrt.profiling.tables import Table

Content: TypeAlias = "str | None | Iterable[Content]"


def join(content: Content) -> Markup:
    return escape(content) if isinstance(content, str) else Markup().join(map(join, content or ()))


def tag(name: str, *content: Content, **attributes: object) -> Markup:
    """`name` is an element, perhaps with classes, as in "div.card". In attributes' names, _ stands for -."""
    element, *classes = name.split(".")
    named = ({"class": " ".join(classes)} if classes else {}) | attributes
    written = "".join(f' {key.replace("_", "-")}="{escape(_plain(value))}"' for key, value in named.items())
    return Markup(f"<{element}{written}>{join(content)}</{element}>")


def _plain(value: object) -> str:
    return f"{value:.2f}" if isinstance(value, float) else str(value)


def sentence(words: str) -> Markup:
    """Text in which backquotes mark code."""
    pieces = words.split("`")
    if len(pieces) % 2 == 0:
        return join(words)
    return join(tag("code", piece) if index % 2 else piece for index, piece in enumerate(pieces))


def table(source: Table) -> Markup:
    def row(element: str, cells: list[str]) -> Markup:
        kinds = (element if index in source.text_columns else f"{element}.number" for index in range(len(cells)))
        return tag("tr", map(tag, kinds, cells))

    body = tag("tbody", (row("td", cells) for cells in source.rows))
    return tag("div.scroll", tag("table", tag("thead", row("th", source.headings)), body))


def section(title: str, lead: Content, *content: Content) -> Markup:
    return tag("section", tag("h2", title), tag("p.lead", lead) if lead else None, content)


def figure(title: str, picture: Content, caption: Content = None) -> Markup:
    return tag("figure", tag("h3", title), picture, tag("figcaption", caption) if caption else None)
