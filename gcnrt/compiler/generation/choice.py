"""Which sinks share a pass, and who runs it: a generated kernel, the primitives, or torch's operations."""

from dataclasses import dataclass

from gcnrt.compiler.flow import Node
from gcnrt.compiler.generation.layouts import ARITHMETIC
from gcnrt.compiler.generation.reading import Operand
from gcnrt.compiler.generation.sinks import ACCUMULATIONS, MOST_OPERANDS, MOST_OPERATIONS, MOST_RESULTS, Sink
from gcnrt.compiler.target import Verdict

GENERATED, PRIMITIVES, DENSE = "a generated kernel", "the primitives", "torch or Inductor"


@dataclass
class Group:
    sinks: list[Sink]

    @property
    def operands(self) -> list[Operand]:
        return list(dict.fromkeys(each for sink in self.sinks for each in sink.reader.operands))

    @property
    def computed(self) -> list[Node]:
        return list(dict.fromkeys(each for sink in self.sinks for each in sink.reader.computed))

    def admits(self, other: "Group") -> bool:
        """Sinks of one depth cannot depend on each other. They meet if that saves loading something twice."""
        mine, theirs, both = self.sinks[0], other.sinks[0], Group(self.sinks + other.sinks)
        if (mine.depth, mine.reader.layout) != (theirs.depth, theirs.reader.layout):
            return False
        fits = len(both.operands) <= MOST_OPERANDS and len(both.computed) <= MOST_OPERATIONS
        common = {*self.operands} & {*other.operands}
        return fits and len(both.sinks) <= MOST_RESULTS and any(each.slot.place != "shared" for each in common)


def groups_of(sinks: list[Sink]) -> list[Group]:
    groups: list[Group] = []
    for sink in sinks:
        group = Group([sink])
        for other in list(groups):
            if other.admits(group):
                groups.remove(other)
                group = Group(other.sinks + group.sinks)
        groups.append(group)
    return groups


def verdict_on(group: Group) -> Verdict:
    """Primitives are tuned by hand and need no compiling, so they keep what one of them does whole."""
    places, computed = {each.slot.place for each in group.operands}, group.computed
    ends = [sink.node for sink in group.sinks]
    reductions = [sink.node for sink in group.sinks if sink.reduces]
    gathers, line = not places.isdisjoint(("source", "target", "type")), ends[-1].line
    if not any(node.op in ACCUMULATIONS for node in ends):
        if not reductions and not gathers:
            return Verdict(DENSE, "it neither gathers nor reduces", line)
        if len(ends) == 1 and "type" not in places and _is_one_primitive(ends[0], computed):
            return Verdict(PRIMITIVES, "one of them does it all", line)
        if len(reductions) == 1 and not gathers and len(computed) == 1 and computed[0] in ends:
            return Verdict(PRIMITIVES, "it only reduces what is stored anyway", line)
    saved = sum(node.width * node.dtype.itemsize for node in computed if node not in ends)
    work = f"{_counted(len(computed), 'operation')} and {_counted(len(reductions), 'reduction')}"
    return Verdict(GENERATED, f"one pass does {work}, and saves writing {saved:,} bytes for each edge", line)


def _is_one_primitive(end: Node, computed: list[Node]) -> bool:
    """See passes/fusion.py."""
    ops = [node.op for node in computed]
    if not ops or not all(arg.has_rows for arg in computed[0].args):
        return not ops
    if end.op == "reduce":
        return not end["ties"] and len(ops) == 1 and ops[0] in ARITHMETIC
    is_dot = ops == ["mul", "sum"] and len({arg.shape for arg in computed[0].args}) == 1
    return is_dot or (len(ops) == 1 and ops[0] in ARITHMETIC)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
