"""Each public operation as a function of a graph's edges and one matrix of node features, with 256 columns."""

import torch

import gcnrt
from gcnrt import mx

WIDTH, HEADS, TYPES = 256, 4, 3


def constants(x, *shape):
    """The same in every type and on every device."""
    return (torch.randint(-2, 3, shape, generator=torch.Generator().manual_seed(2)) / 16).to(x)


def typed_graph(edges, nodes):
    return gcnrt.Graph(edges, nodes, edge_type=torch.arange(edges.shape[1], device=edges.device) % TYPES)


def heads(x):
    return x.view(len(x), HEADS, -1)


def narrow(precision, kernel="auto"):
    def call(graph, x):
        with gcnrt.options(precision=precision):
            return gcnrt.aggregate(graph, x, kernel=kernel)

    return call


def layer(name, *arguments, **options):
    def call(graph, x):
        module = getattr(gcnrt.nn, name)(*arguments, bias=False, **options).to(x)
        for parameter in module.parameters():
            parameter.detach().copy_(constants(x, *parameter.shape))
        return module(x, graph)

    return call


def edge_weights(graph, x):
    return gcnrt.edge_op(graph, "dot", x, x).flatten() / WIDTH


def pooled(name):
    """Each node is a graph of its own."""
    return lambda graph, x: getattr(gcnrt.nn, name)(x, torch.arange(len(x), device=x.device), len(x))


def edge_scores(graph, x):
    return x * gcnrt.aggregate(graph, None, gcnrt.edge_dot(x, x, graph.edges()[0]) / WIDTH).view(-1, 1)


def quantised_product(graph, x):
    product = mx.matmul(mx.quantize(x, "int8"), mx.quantize(constants(x, WIDTH, WIDTH), "int8").t(), out_element="int8")
    return mx.dequantize(product)


def typed_product(graph, x):
    types = (gcnrt.aggregate(graph, torch.ones_like(x[:, :1]).float()).flatten() % TYPES).long()
    return gcnrt.typed_linear(x, constants(x, TYPES, WIDTH, WIDTH), types)


OPS = {
    **{
        kernel: lambda graph, x, kernel=kernel: gcnrt.aggregate(graph, x, kernel=kernel)
        for kernel in ("auto", "sag", "spmm", "sag_push", "spmm_tc")
    },
    "optimize": lambda graph, x: gcnrt.aggregate(graph.gcn_norm().optimize(WIDTH, x.dtype), x),
    "max": lambda graph, x: gcnrt.aggregate(graph, x, reduce="max"),
    "learned_weights": lambda graph, x: gcnrt.aggregate(graph, x, edge_weights(graph, x)),
    "edge_softmax": lambda graph, x: gcnrt.aggregate(graph, x, gcnrt.edge_softmax(graph, edge_weights(graph, x))),
    "attention": lambda graph, x: gcnrt.attention(graph, heads(x), heads(x), heads(x)).flatten(1),
    "GATConv": layer("GATConv", WIDTH, WIDTH // HEADS, heads=HEADS),
    "GATv2Conv": layer("GATv2Conv", WIDTH, WIDTH // HEADS, heads=HEADS),
    "GCNConv": layer("GCNConv", WIDTH, WIDTH),
    "SAGEConv": layer("SAGEConv", WIDTH, WIDTH),
    "aggregate_typed": lambda graph, x: gcnrt.aggregate_typed(graph, x, constants(x, TYPES, WIDTH, WIDTH)),
    "typed_linear": typed_product,
    "maxk": lambda graph, x: gcnrt.aggregate(graph, gcnrt.maxk(x, 32)),
    "linear": lambda graph, x: gcnrt.linear(x, constants(x, WIDTH, WIDTH), kernel="hytis" if x.is_cuda else "auto"),
    "int8": narrow("int8"),
    "int8_on_tiles": narrow("int8", "spmm_tc"),
    "mx": quantised_product,
    "edge_dot": edge_scores,
    "global_add_pool": pooled("global_add_pool"),
    "global_max_pool": pooled("global_max_pool"),
}


def run(name, graph, x):
    """The result and, if it has one, the gradient of x, with x itself as the result's gradient."""
    x = x.detach().requires_grad_()
    y = OPS[name](graph, x)
    return (y.detach(), *(torch.autograd.grad(y, x, x.detach().to(y.dtype)) if y.requires_grad else ()))
