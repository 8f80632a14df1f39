"""Speeds up a PyG program that is not edited: `gcnrt.install`, and `gcnrt run` on top of it."""

from gcnrt.passthrough import require_pyg

require_pyg("gcnrt.install")

from gcnrt.dropin.installing import install, uninstall  # noqa: E402

__all__ = ["install", "uninstall"]
