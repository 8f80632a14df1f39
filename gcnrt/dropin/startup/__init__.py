"""The folder that `gcnrt run` puts on PYTHONPATH. Whatever lies here can be imported by every script."""
