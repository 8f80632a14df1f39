"""Draws flows side by side as SVG: a box for each value, coloured by where it lives."""

from collections.abc import Sequence

from markupsafe import escape

from gcnrt.compiler.flow import Movement, Place
from gcnrt.compiler.listing import Listing, Row

# In pixels.
CHARACTER, LINE, BOX_HEIGHT, GAP, RANK_GAP, MARGIN = 7.3, 18, 40, 14, 24, 20
_COLOURS = {
    "node": "#cfe3f7",
    "edge": "#f9cfb5",
    "type": "#d5ecd0",
    "node and type": "#e2d8f2",
    "shared": "#eeeeee",
}
_KINDS = {
    **dict.fromkeys((Place.SOURCE, Place.TARGET, Place.NODE), "node"),
    **dict.fromkeys((Place.NODE_TYPE, Place.EDGE_TYPE), "type"),
    **dict.fromkeys((Place.SOURCE_PAIR, Place.TARGET_PAIR), "node and type"),
    Place.EDGE: "edge",
    Place.SHARED: "shared",
}


def draw(notes: Sequence[str], listings: Sequence[tuple[str, Listing]]) -> str:
    parts = [_text(MARGIN, MARGIN + LINE * (at + 0.7), note) for at, note in enumerate(notes)]
    top, left = MARGIN + LINE * (len(notes) + 1), float(MARGIN)
    width, height = max(map(len, notes)) * CHARACTER + 2 * MARGIN, float(top)
    for kind, colour in _COLOURS.items() if listings else ():
        parts += [_box(left, top - 11, 14, 14, colour, 1), _text(left + 20, top, kind)]
        left += len(kind) * CHARACTER + 40
    width, left = max(width, left), MARGIN
    for title, listing in listings:
        parts.append(_text(left, top + 2 * LINE, title, ' font-weight="bold" font-size="15"'))
        shapes, right, bottom = _flow(listing, left, top + 3 * LINE)
        parts += shapes
        width, height, left = max(width, right + MARGIN), max(height, bottom), right + 3 * MARGIN
    size = f'width="{width:.0f}" height="{height:.0f}" viewBox="0 0 {width:.0f} {height:.0f}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace" font-size="12" fill="#1a1a1a">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


def _ranks(rows: Sequence[Row]) -> list[list[Row]]:
    """Each value sits just above the first that uses it."""
    heights = dict.fromkeys((row.name for row in rows), 0)
    for row in reversed(rows):
        for operand in filter(heights.__contains__, row.operands):
            heights[operand] = max(heights[operand], heights[row.name] + 1)
    return [[row for row in rows if heights[row.name] == at] for at in range(max(heights.values(), default=0), -1, -1)]


def _labels(row: Row) -> tuple[str, str]:
    numbers = "".join(f" {operand}" for operand in row.operands if not operand.startswith("%"))
    results = f" → {', '.join(row.results)}" if row.results else ""
    return f"{row.name} {row.operation}{numbers}{results}", f"{row.place.value} {row.shape}"


def _flow(listing: Listing, left: float, top: float) -> tuple[list[str], float, float]:
    """Its shapes, and their right and bottom edges."""
    ranks = _ranks(listing.rows)
    widths = {row.name: max(map(len, _labels(row))) * CHARACTER + GAP for row in listing.rows}
    spans = [sum(widths[row.name] + GAP for row in rank) - GAP for rank in ranks]
    centres: dict[str, tuple[float, float]] = {}
    links, boxes = [], []
    for at, (rank, span) in enumerate(zip(ranks, spans, strict=True)):
        x, y = left + (max(spans) - span) / 2, top + at * (BOX_HEIGHT + RANK_GAP)
        for row in rank:
            middle, (title, detail) = x + widths[row.name] / 2, _labels(row)
            centres[row.name] = middle, y + BOX_HEIGHT
            links += [_link(*centres[operand], middle, y) for operand in row.operands if operand in centres]
            stroke = 2.5 if row.movement is Movement.FUSED else 1
            boxes.append(_box(x, y, widths[row.name], BOX_HEIGHT, _COLOURS[_KINDS[row.place]], stroke))
            boxes.append(_text(middle, y + 16, title, ' text-anchor="middle"'))
            boxes.append(_text(middle, y + 32, detail, ' text-anchor="middle" fill="#505050"'))
            x += widths[row.name] + GAP
    return links + boxes, left + max(spans), top + len(ranks) * (BOX_HEIGHT + RANK_GAP)


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    printable = "".join(character if character.isprintable() else "\ufffd" for character in text)  # XML has no others.
    return f'<text x="{x:.0f}" y="{y:.0f}" xml:space="preserve"{attributes}>{escape(printable)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str, stroke: float) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}"'
    return f'<rect {place} rx="4" fill="{colour}" stroke="#505050" stroke-width="{stroke}"/>'


def _link(x: float, y: float, to_x: float, to_y: float) -> str:
    bend = (y + to_y) / 2
    path = f"M{x:.0f},{y:.0f} C{x:.0f},{bend:.0f} {to_x:.0f},{bend:.0f} {to_x:.0f},{to_y:.0f}"
    return f'<path d="{path}" fill="none" stroke="#808080"/>'
