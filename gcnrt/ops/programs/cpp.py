"""Pieces of the C++ that a pass is written in."""

from collections.abc import Iterable

import torch

TYPES = {torch.float32: "float", torch.float64: "double", torch.float16: "Half", torch.bfloat16: "BFloat16"}
TYPES[torch.bool] = "bool"


def literal(number: str) -> str:
    return {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}.get(number, number)


def each_column(is_wide: bool, statement: str) -> str:
    """For each of a lane's columns `i`, or else once."""
    return f"lane.each([&](int i) {{ {statement} }});" if is_wide else statement


def block(head: str, lines: Iterable[str], end: str = "") -> list[str]:
    return [f"{head} {{", *(f"  {line}" for line in lines), "}" + end]


def method(name: str, parameters: str, lines: Iterable[str], qualifier: str = " const") -> list[str]:
    return block(f"GCNRT_HD {name}(const Lane& lane, {parameters}){qualifier}", lines)
