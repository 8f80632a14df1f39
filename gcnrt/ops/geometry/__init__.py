"""Searches among points, clusters for pooling, and SplineConv's basis. `gcnrt.nn` gives them PyG's arguments."""
