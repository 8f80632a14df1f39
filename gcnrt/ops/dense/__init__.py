"""GEMMs on the tensor cores: `linear`, and the profile that its scheduler chooses from."""

from gcnrt.ops.dense.api import LinearDecision, explain_linear, linear, project
from gcnrt.ops.dense.tuning import tune

__all__ = ["LinearDecision", "explain_linear", "linear", "project", "tune"]
