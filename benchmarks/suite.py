"""The graphs that figures are taken over, by class. A name that ends in ~ is a generated stand-in."""

CLASSES = {
    "Small": ("cora", "citeseer", "pubmed"),
    "Block-diagonal": ("PROTEINS_full", "DD", "molhiv-H"),
    "Irregular": ("artist", "com-dblp", "cnr-2000", "BlogCatalog3", "amazon0505~"),
    "Dense": ("ogbl-ddi", "COLLAB"),
    "Large": ("reddit~", "products~"),
}
SUITE = tuple(name for names in CLASSES.values() for name in names)
