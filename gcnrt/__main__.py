"""`python -m gcnrt`, the same as the `gcnrt` command."""

from gcnrt.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
