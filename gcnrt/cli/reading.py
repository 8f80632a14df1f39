"""The options that say how to read DATA, which every command that takes a graph shares."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

from gcnrt import datasets
from gcnrt.cli.output import Mistake

# For each field of `datasets.Options`, its type and its help. None leaves it to the reader.
_OPTIONS: dict[str, tuple[type, str]] = {
    "features": (list[Path], "A file of node features. Repeat it for several tables."),
    "labels": (Path, "A file of node labels."),
    "split": (Path, "A file that says train, val or test for each node."),
    "label": (str, "The column of labels in a table of nodes, by name or by number from 1."),
    "ignore": (list[str], "A column of a table of features to leave out. Repeat it for several."),
    "label_type": (str, "classes or numbers, which whole numbers may both be."),
    "id": (str, "The column of a table of nodes that has the ids which the edges use."),
    "format": (str, "What a text file holds: edges, adjlist, metis or matrix."),
    "bipartite": (bool, "Whether sources and targets are two kinds of node, such as users and items."),
    "undirected": (bool, "Add the missing reverse of each edge, or keep the edges as listed."),
    "reverse": (bool, "Swap sources and targets."),
    "num_nodes": (int, "Keep the ids as they are, in a graph of this many nodes."),
    "first_id": (int, "0 or 1, where the ids start. Gaps become isolated nodes."),
    "ids": (str, "numbers or words."),
    "source": (str, "The column of sources, by name or by number from 1."),
    "target": (str, "The column of targets."),
    "weight": (str, "The column of edge weights, or none."),
    "relation": (str, "The column of edge types, or none."),
    "separator": (str, "What stands between values: a character, tab or space."),
    "header": (bool, "Whether the first row holds column names."),
    "skip_rows": (int, "Lines to pass over at the top of the file."),
    "comments": (str, "The characters that start a comment line."),
    "decimal": (str, "The decimal mark: a point or a comma."),
    "encoding": (str, "Such as utf-8 or cp1252."),
    "download": (bool, "Fetch a named graph that is not on this machine."),
    "data_dir": (Path, "Where named graphs are kept."),
}
_COLUMNS = ("source", "target", "weight", "relation", "label", "id")
_SWITCHES = ("reverse", "download")  # They have no --no- form.
# Such as header=False, but not the split=train of a path.
_ADVICE = re.compile(rf"""(?<![\w'"/])({"|".join(_OPTIONS)})=(?:(True|False)(?: \(--download\))?)?(?![^\s/]*/)""")


@dataclass(frozen=True)
class Reader:
    """The reading options of one command line."""

    options: dict[str, Any]

    def load(
        self, data: str | None, seed: int, device: torch.device | None = None, recentre: bool = True
    ) -> datasets.Dataset:
        name = "generated" if data is None else data
        try:
            dataset = datasets.load(name, seed=seed, device=device, recentre=recentre, **self.options)
        except datasets.DatasetError as error:
            raise Mistake(_with_flags(str(error))) from error
        dataset.notes = [_with_flags(note) for note in dataset.notes]
        return dataset


def _with_flags(message: str) -> str:
    """The readers advise keyword arguments, such as header=False. Here that is --no-header."""

    def flag(advice: re.Match[str]) -> str:
        name = advice[1].replace("_", "-")
        return {"True": f"--{name}", "False": f"--no-{name}", None: f"--{name}="}[advice[2]]

    return _ADVICE.sub(flag, message)


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the reading options. It gets them as its first parameter, a Reader."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        options = {name: arguments.pop(name) for name in _OPTIONS}
        options |= {name: int(options[name]) for name in _COLUMNS if re.fullmatch("[0-9]{1,9}", options[name] or "")}
        command(Reader(options), **arguments)

    parameters = [*list(inspect.signature(command).parameters.values())[1:], *map(_parameter, _OPTIONS)]
    vars(wrapper)["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _parameter(name: str) -> inspect.Parameter:
    kind, words = _OPTIONS[name]
    flags = [f"--{name}"] if name in _SWITCHES else []
    option = typer.Option(*flags, help=words, rich_help_panel="Reading DATA", show_default=False)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )
