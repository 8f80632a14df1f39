"""Graphs, what is measured of them, and the cache that finds the Graph of a raw `edge_index`.

A Graph's private members are for this package alone. The rest of gcnrt uses the functions named here.
"""

from gcnrt.graph.access import (
    OperatorArgs,
    checked_edges,
    edge_list,
    has_weights,
    implies_loops,
    is_live,
    is_normalized,
    kept,
    may_have_loops,
    native_graph,
    operator_args,
    weight_type,
)
from gcnrt.graph.cache import graph_of
from gcnrt.graph.decision import Candidate, Decision, explain_kernel
from gcnrt.graph.graph import Graph, graph_of_traced
from gcnrt.graph.normalization import Recipe
from gcnrt.graph.statistics import Statistics, analyze
from gcnrt.graph.weights import edge_weights, explicit, normalized, scaled, unweighted, with_edge_types, with_weights

__all__ = [
    "Candidate",
    "Decision",
    "Graph",
    "OperatorArgs",
    "Recipe",
    "Statistics",
    "analyze",
    "checked_edges",
    "edge_list",
    "edge_weights",
    "explain_kernel",
    "explicit",
    "graph_of",
    "graph_of_traced",
    "has_weights",
    "implies_loops",
    "is_live",
    "is_normalized",
    "kept",
    "may_have_loops",
    "native_graph",
    "normalized",
    "operator_args",
    "scaled",
    "unweighted",
    "weight_type",
    "with_edge_types",
    "with_weights",
]
