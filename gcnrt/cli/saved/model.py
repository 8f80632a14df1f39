"""A model's file: a zip archive of model.json and of the `.npy` arrays that it refers to. It holds no pickle."""

import json
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from torch import Tensor

import gcnrt
from gcnrt.cli.inputs.rows import WHOLE
from gcnrt.cli.inputs.schema import Inputs, Schema
from gcnrt.cli.output import Mistake
from gcnrt.cli.reading import Reader
from gcnrt.cli.recipes import ModelName, Recipe
from gcnrt.cli.saved.plain import from_plain, to_plain
from gcnrt.cli.saving import check_target, replacing_output
from gcnrt.cli.task import Task
from gcnrt.cli.training import BaseTrainer
from gcnrt.datasets import Dataset

FORMAT, VERSION = "gcnrt model", 1
MANIFEST = "model.json"
# The options that say what the data means. Those about how a file is laid out belong to that file alone.
_KEPT_OPTIONS = (
    "undirected",
    "reverse",
    "bipartite",
    "ids",
    "first_id",
    "source",
    "target",
    "weight",
    "relation",
    "id",
    "columns",
)

File = Annotated[Path | None, typer.Option(metavar="MODEL", help="Write the best epoch's model, for gcnrt predict.")]


@dataclass(frozen=True)
class Model:
    recipe: Recipe
    schema: Schema
    weights: dict[str, Tensor]
    reading: dict[str, Any]  # Options of the reader, which are the defaults for other data.
    precision: str
    edges: int | None = None  # A checksum of the graph that it was trained on.
    split: Tensor | None = None  # `Task.split_codes` there.

    def split_of(self, inputs: Inputs, rows: int) -> Tensor | None:
        """If this is the graph that it was trained on."""
        fits = self.split is not None and len(self.split) == rows and WHOLE.checksum(inputs.edge_index.T) == self.edges
        return self.split if fits else None


def kept_options(reader: Reader, data: Dataset) -> dict[str, Any]:
    """Those that were given, and the names of the columns, whether given or inferred."""
    options = reader.options | {"columns": data.columns}
    return {name: value for name in _KEPT_OPTIONS if (value := options[name]) is not None}


def model_of(trainer: BaseTrainer, reading: dict[str, Any]) -> Model:
    """Under the options that it was trained with. It lacks the split."""
    from gcnrt.choice import current

    recipe, weights = replace(trainer.recipe, kernel_options={}), trainer.network.state_dict()
    return Model(recipe, trainer.task.schema, weights, reading, current.precision or "auto")


def with_split(model: Model, task: Inputs) -> Model:
    if not isinstance(task, Task):
        return model
    return replace(model, edges=WHOLE.checksum(task.edge_index.T), split=task.split_codes())


def check_model_target(path: Path, inputs: list[Any]) -> None:
    """Refuses before training what would fail after it, or lose a file."""
    if (target := check_target(path, "--save", inputs)).is_file() and target.stat().st_size and not _is_model(target):
        raise Mistake(f"--save is {path}, which exists and is no gcnrt model. Name another file.")


def save_model(path: Path, model: Model) -> None:
    with replacing_output(path) as file, zipfile.ZipFile(file, "w") as archive:

        def store(tensor: Tensor) -> str:
            with archive.open(name := f"{len(archive.filelist)}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, tensor.detach().cpu().numpy(), allow_pickle=False)
            return name

        content = {name: to_plain(value, store) for name, value in vars(model).items()}
        manifest = {"format": FORMAT, "version": VERSION, "gcnrt": gcnrt.__version__, "model": content}
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, allow_nan=False))


def load_model(path: Path) -> Model:
    try:
        with zipfile.ZipFile(path.expanduser()) as archive:
            manifest = json.loads(archive.read(MANIFEST)) if MANIFEST in archive.namelist() else {}
            if manifest.get("format") != FORMAT:
                raise Mistake(f"{path} is no gcnrt model. Write one with gcnrt train --save.")
            if (version := manifest["version"]) > VERSION:
                raise Mistake(f"{path} is in format {version}, but this gcnrt reads up to {VERSION}. Upgrade gcnrt.")

            def fetch(name: str) -> Tensor:
                with archive.open(name) as member:  # Reading to its end checks its checksum.
                    return torch.from_numpy(np.lib.format.read_array(member, allow_pickle=False))

            model = Model(**{name: from_plain(value, fetch) for name, value in manifest["model"].items()})
            reading = {name: value for name, value in model.reading.items() if name in _KEPT_OPTIONS}
            recipe = replace(model.recipe, model=ModelName(model.recipe.model), kernel_options={})
            return replace(model, recipe=recipe, reading=reading)
    except Mistake:
        raise
    except OSError as error:
        raise Mistake(f"{path} cannot be read: {error.strerror or error}.") from error
    except Exception as error:  # Decoders raise all kinds of types.
        raise Mistake(
            f"{path} cannot be read as a gcnrt model ({str(error)[:100]}). Is it damaged, or the data in its place?"
        ) from error


def _is_model(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read(MANIFEST))["format"] == FORMAT
    except Exception:
        return False
