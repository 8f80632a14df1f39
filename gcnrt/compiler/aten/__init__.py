"""Passes over a whole graph of ATen operations, before autograd. They find its graph work, however it is spelled."""
