"""A training step as a CUDA graph. docs/capture.md describes it for users."""

from gcnrt.recording.fallback import CaptureWarning
from gcnrt.recording.step import CapturedStep, capture

__all__ = ["CaptureWarning", "CapturedStep", "capture"]
