"""The named graphs: their sizes, where they are published, and the shape of their stand-ins."""

from dataclasses import dataclass

from .formats.planetoid import PARTS


@dataclass(frozen=True)
class Communities:
    """One large graph with uneven degrees, most of whose edges stay inside groups of nodes."""

    size: int  # nodes in a group
    inside: float  # share of edges drawn within a group
    spread: float  # standard deviation of the logarithm of the degree
    directed: bool = False


@dataclass(frozen=True)
class SmallGraphs:
    """Many small connected graphs, one after another."""

    count: int
    reach: int  # how far apart the ids of an edge's ends can be


@dataclass(frozen=True)
class NamedGraph:
    """A published graph. The numbers of the paper's 15 are its table's, which a download need not match."""

    name: str
    graph_type: str  # the paper's: I, few nodes with wide features; II, many small graphs; III, large and irregular
    nodes: int
    edges: int
    features: int
    classes: int
    model: Communities | SmallGraphs
    urls: tuple[str, ...]
    member: str = ""  # the file to read, where the download holds several graphs
    undirected: bool | None = None  # True where the file lists each edge in one direction only
    aliases: tuple[str, ...] = ()


def _planetoid(name: str) -> tuple[str, ...]:
    return tuple(f"https://github.com/kimiyoung/planetoid/raw/master/data/ind.{name}.{part}" for part in PARTS)


def _tu(name: str) -> tuple[str, ...]:
    return (f"https://www.chrsmrrs.com/graphkerneldatasets/{name}.zip",)


def _snap(path: str) -> tuple[str, ...]:
    return (f"https://snap.stanford.edu/{path}",)


def _dgl(name: str) -> tuple[str, ...]:
    return (f"https://data.dgl.ai/dataset/{name}.zip",)


# fmt: off
_PAPER = (
    NamedGraph("Citeseer", "I", 3_327, 9_464, 3703, 6, Communities(40, 0.85, 0.7), _planetoid("citeseer")),
    NamedGraph("Cora", "I", 2_708, 10_858, 1433, 7, Communities(60, 0.8, 0.8), _planetoid("cora")),
    NamedGraph("Pubmed", "I", 19_717, 88_676, 500, 3, Communities(300, 0.75, 1.1), _planetoid("pubmed")),
    NamedGraph("PPI", "I", 56_944, 818_716, 50, 121, Communities(2_373, 1.0, 1.1), _dgl("ppi")),
    NamedGraph("PROTEINS_full", "II", 43_471, 162_088, 29, 2, SmallGraphs(1_113, 12), _tu("PROTEINS_full")),
    NamedGraph("OVCAR-8H", "II", 1_890_931, 3_946_402, 66, 2, SmallGraphs(40_516, 8), _tu("OVCAR-8H")),
    NamedGraph("Yeast", "II", 1_714_644, 3_636_546, 74, 2, SmallGraphs(79_601, 5), _tu("Yeast")),
    NamedGraph("DD", "II", 334_925, 1_686_092, 89, 2, SmallGraphs(1_178, 40), _tu("DD")),
    NamedGraph("TWITTER-Partial", "II", 580_768, 1_435_116, 1323, 2, SmallGraphs(144_033, 8),
               _tu("TWITTER-Real-Graph-Partial"), aliases=("TWITTER-Real-Graph-Partial",)),
    NamedGraph("SW-620H", "II", 1_889_971, 3_944_206, 66, 2, SmallGraphs(40_532, 8), _tu("SW-620H")),
    NamedGraph("amazon0505", "III", 410_236, 4_878_875, 96, 22, Communities(200, 0.8, 0.7),
               _snap("data/amazon0505.txt.gz"), undirected=True),
    NamedGraph("artist", "III", 50_515, 1_638_396, 100, 12, Communities(1_000, 0.65, 1.25),
               _snap("data/gemsec_facebook_dataset.tar.gz"), "facebook_clean_data/artist_edges.csv", undirected=True),
    NamedGraph("com-amazon", "III", 334_863, 1_851_744, 96, 22, Communities(50, 0.9, 0.6),
               _snap("data/bigdata/communities/com-amazon.ungraph.txt.gz"), undirected=True),
    NamedGraph("soc-BlogCatalog", "III", 88_784, 2_093_195, 128, 39, Communities(5_000, 0.3, 1.8, directed=True),
               ("https://nrvis.com/download/data/soc/soc-BlogCatalog.zip",)),
    NamedGraph("amazon0601", "III", 403_394, 3_387_388, 96, 22, Communities(200, 0.8, 0.7, directed=True),
               _snap("data/amazon0601.txt.gz")),
)
_LARGE = (
    NamedGraph("Reddit", "III", 232_965, 114_615_892, 602, 41, Communities(5_000, 0.75, 1.1), _dgl("reddit")),
    NamedGraph("ogbn-products", "III", 2_449_029, 123_718_280, 100, 47, Communities(2_000, 0.8, 1.0),
               _snap("ogb/data/nodeproppred/products.zip"), aliases=("products",)),
)
# fmt: on

NAMED_GRAPHS = {graph.name: graph for graph in _PAPER + _LARGE}
PAPER_GRAPHS = tuple(graph.name for graph in _PAPER)


def spelling(name: str) -> str:
    """A name with its case, and the choice of hyphen or underscore, taken out."""
    return name.lower().replace("_", "-")


def find(name: str) -> NamedGraph | None:
    return next((g for g in NAMED_GRAPHS.values() if spelling(name) in map(spelling, (g.name, *g.aliases))), None)
