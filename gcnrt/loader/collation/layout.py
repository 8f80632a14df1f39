"""The tallies, in the sense of csrc/kernels/collate/collate.h, that every collection starts with."""

NO_TALLY, GRAPHS, NODES, EDGES = range(-1, 3)
