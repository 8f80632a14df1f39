"""A network is an edge program with GEMMs. Its kernel keeps a tile of edges in registers, on the tensor cores."""
