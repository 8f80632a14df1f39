"""What `gcnrt run` adds to `install`: compiling when it pays, a profile, and a summary at exit."""

from gcnrt.dropin.run.session import Session, start

__all__ = ["Session", "start"]
