"""Graphs: fixed sequences of launches, and the arrangement of the loops within one kernel."""

from taichi_like._values.segments import do_while, parallel, parallel_context
from taichi_like.graph._arguments import Arg, ArgKind
from taichi_like.graph._graph import Graph, GraphBuilder, Sequential

__all__ = [
    "Arg",
    "ArgKind",
    "Graph",
    "GraphBuilder",
    "Sequential",
    "do_while",
    "parallel",
    "parallel_context",
]
