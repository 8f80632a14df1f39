"""Local clean-ups, which put a flow in the form that the other passes look for."""

from gcnrt.compiler import build
from gcnrt.compiler.flow import Flow, Node, Place, rewrite
from gcnrt.compiler.passes.patterns import either_way, is_private

_ARITHMETIC = ("add", "sub", "mul", "div")


def simplify(flow: Flow) -> bool:
    def rule(node: Node) -> Node | None:
        return _joined(node) or _reshape(node) or _implicit_broadcast(node) or _with_bias(node)

    return rewrite(flow, rule)


def join_reshapes(flow: Flow) -> bool:
    """Each costs the host a call and an autograd node."""
    return rewrite(flow, _joined)


def _joined(node: Node) -> Node | None:
    return build.reshape(node.args[0], node.shape) if node.op == "reshape" and node.args[0].op == "reshape" else None


def _reshape(node: Node) -> Node | None:
    """Reshapes sink below arithmetic on the edges, where they would hide a sum or a product."""
    if node.op != "reshape":
        return None
    (x,) = node.args
    if not is_private(x, *_ARITHMETIC) or x.place is not Place.EDGE:
        return None
    if any(arg.width not in (1, x.width) for arg in x.args):
        return None
    ones = (1,) * len(node.shape)
    args = (
        arg if arg.op == "number" else build.reshape(arg, node.shape if arg.width == x.width else ones)
        for arg in x.args
    )
    return build.arithmetic(x.op, *args)


def _implicit_broadcast(node: Node) -> Node | None:
    """Arithmetic expands its operands by itself."""
    if node.op not in _ARITHMETIC:
        return None
    for at, arg in enumerate(node.args):
        if arg.op == "expand" or (arg.origin is Place.SHARED and node.args[1 - at].has_rows):
            args = list(node.args)
            args[at] = arg.args[0]
            return build.expand(build.arithmetic(node.op, *args), node.shape)
    return None


def _with_bias(node: Node) -> Node | None:
    """x W + b is one operation."""
    for product, bias in either_way(node) if node.op == "add" else ():
        is_bias = not bias.has_rows and bias.shape[-1:] == node.shape[-1:] == (bias.width,)
        if is_private(product, "linear") and len(product.args) == 2 and is_bias and product.shape == node.shape:
            return build.linear(*product.args, build.reshape(bias, (bias.width,)))
    return None
