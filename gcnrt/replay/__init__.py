"""A compiled graph's forward and backward passes as CUDA graphs. docs/replay.md describes it for users.

Nothing is imported here, because `capture` needs only `cuda.py` and `corners.py`, and the rest imports Dynamo.
"""
