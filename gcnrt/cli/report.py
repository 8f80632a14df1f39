"""`gcnrt report`: the HTML report of a saved profile, trace or benchmark."""

from pathlib import Path
from typing import Annotated

import typer

from gcnrt.cli.output import Mistake, print_facts
from gcnrt.cli.saving import check_outputs, writing


def report(
    saved: Annotated[Path, typer.Argument(metavar="FILE", help="A .json or .trace.json file that gcnrt wrote.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .html or .json file. Else FILE, ending in .html.")
    ] = None,
) -> None:
    """Make the report of a saved profile, trace or benchmark. It needs no GPU."""
    from gcnrt.profiling import documents
    from gcnrt.profiling.report import render

    try:
        document = documents.load(saved)
        render(document)
    except OSError as error:
        raise Mistake(f"{saved} could not be read: {error.strerror or error}.") from error
    except ValueError as error:
        raise Mistake(f"{error}.") from error
    except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise Mistake(f"{saved} is damaged ({type(error).__name__}: {error}). Save it again.") from error
    check_outputs([output := output or saved.with_suffix(".html")], inputs=[saved])
    with writing(output):
        documents.save(output, document)
    print_facts({"Wrote": output})
