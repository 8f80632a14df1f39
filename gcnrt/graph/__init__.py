"""Graphs, what is measured of them, and the cache that finds the Graph of a raw `edge_index`."""

from gcnrt.graph.cache import graph_of
from gcnrt.graph.decision import Candidate, Decision, explain_kernel
from gcnrt.graph.graph import Graph
from gcnrt.graph.statistics import Statistics, analyze

__all__ = ["Candidate", "Decision", "Graph", "Statistics", "analyze", "explain_kernel", "graph_of"]
