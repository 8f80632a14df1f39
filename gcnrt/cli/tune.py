"""`gcnrt tune`: profile the dense kernels on this GPU, so that their scheduler chooses from its own times."""

from gcnrt.cli import options
from gcnrt.cli.devices import choose_device, device_label
from gcnrt.cli.output import Mistake, print_facts, print_json, print_table, refusals_as_mistakes


def tune(device: options.Device = "auto", as_json: options.Json = False) -> None:
    """Time the GEMM's tiles and cuBLAS on this GPU, and keep the profile for later runs."""
    from gcnrt.ops.dense import profile, tuning

    target, notes = choose_device(device)
    if target.type != "cuda":
        raise Mistake(f"There is nothing to tune without a GPU{': see gcnrt doctor' if notes else ''}.")
    with refusals_as_mistakes(target, "Tuning needs about 400 MB; run it while the GPU is idle."):
        try:
            path = tuning.tune(target)
        except OSError as error:
            raise Mistake(f"The profile cannot be saved: {error}. Set GCNRT_CACHE_DIR to a writable folder.") from error
    measured = profile.read(path, tuning.gpu_of(target))
    if as_json:
        rows = {name: [row._asdict() for row in rows] for name, rows in measured._asdict().items()}
        print_json({"device": str(target), "path": str(path), **rows})
        return

    print_facts({"Device": device_label(target), "Micro-kernels": len(measured.kernels), "Saved to": path})
    print_table(
        ("Type", "Product", "Best tile", "TFLOP/s", "cuBLAS", "cuBLAS, odd sizes"),
        [
            (form, layout, f"{tile[0]} x {tile[1]}", *(f"{2e-6 * rate:.0f}" for rate in rates))
            for form, layout, tile, *rates in measured.peaks(tuning.gpu_of(target))
        ],
    )
