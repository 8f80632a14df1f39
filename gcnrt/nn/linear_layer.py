"""The one `forward` of the layers whose messages are their sources' rows, perhaps weighted."""

import inspect
from typing import Any, ClassVar

from torch import Tensor

from gcnrt.choice import choose
from gcnrt.graph import Graph
from gcnrt.nn.bipartite import BipartiteLayer
from gcnrt.nn.edges import broadcast, edges_for_pyg, is_matrix, size_for_pyg
from gcnrt.nn.partitioned import Partitioned
from gcnrt.ops import Propagation


class LinearLayer(BipartiteLayer):
    """A subclass gives `forward` its signature, hands the call to `_forward`, and writes its formula in `_convolve`.

    It then runs on every kind of graph, partitioned ones too. docs/adding-a-kernel.md has an example.
    """

    _arguments: ClassVar[frozenset[str]] = frozenset()  # The names of those of `forward`.

    def __init_subclass__(cls, replaces: type[Any] | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(replaces=replaces, **kwargs)
        if replaces is not None:
            cls._arguments = frozenset(inspect.signature(cls.forward).parameters)

    def _convolve(self, propagation: Propagation, x: Tensor, root: Any, *args: Any, **kwargs: Any) -> Tensor:
        """The formula, for the sources' features and the targets' or None. The rest is from `_forward` and `_start`."""
        raise NotImplementedError

    def _forward(self, x: Any, edges: Any, weight: Tensor | None = None, size: Any = None, **others: Any) -> Tensor:
        if isinstance(edges, Partitioned):
            return edges._convolve(self, x, weight, size, others)
        if not self._uses_kernels_on_pair(x, edges):
            return self._run_pyg(x, edges, weight, size, others)
        return self._start(self._run, x, edges, weight, size, others)

    def _run(
        self, x: Any, edges: Any, weight: Tensor | None, size: Any, others: dict[str, Any], **found: Any
    ) -> Tensor:
        graph, x, root = self._read_graph(x, edges, weight, size)
        propagation = Propagation(graph, self._reduction(), choose(*self._kernel_options), is_matrix(edges))
        return self._noted(self._convolve(propagation, x, root, **others, **found))

    def _read_graph(self, x: Any, edges: Any, weight: Tensor | None, size: Any) -> tuple[Graph, Tensor, Any]:
        return self._read(x, edges, broadcast(weight, edges), size, "edge_weight" in self._arguments)

    def _run_pyg(self, x: Any, edges: Any, weight: Tensor | None, size: Any, others: dict[str, Any]) -> Tensor:
        edge_index, edge_weight = edges_for_pyg(edges, weight, x)
        optional = {"edge_weight": edge_weight, "size": size_for_pyg(edges, size)}
        given = {name: value for name, value in optional.items() if name in self._arguments}
        return self._pyg_forward(x, edge_index=edge_index, **given, **others)
