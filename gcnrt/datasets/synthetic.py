"""A small generated data set to train on, for when there is no file at hand."""

import torch

from .dataset import Dataset

NODES, CLASSES, FEATURES = 3000, 6, 64
EDGES_PER_NODE = 4  # each then stored in both directions
SAME_CLASS_SHARE = 0.75
# Distance of a class's mean from the origin, in standard deviations of the noise. One node's features say little,
# but a neighbourhood's say much, so only a model that uses the edges does well.
SIGNAL = 1.3


def generated(seed: int = 0) -> Dataset:
    """A graph of 3,000 nodes in 6 classes, with 64 features and a 10/20/70 split. The same for the same seed."""
    rng = torch.Generator().manual_seed(seed)
    node = torch.arange(NODES, device="cpu")
    y = node % CLASSES

    def uniform(*shape: int) -> torch.Tensor:
        return torch.rand(shape, generator=rng, device="cpu", dtype=torch.float32)

    def normal(*shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=rng, device="cpu", dtype=torch.float32)

    sources = node.repeat(EDGES_PER_NODE)
    anyone = (uniform(len(sources)) ** 2 * NODES).long().clamp_(max=NODES - 1)  # squared, so that there are hubs
    classmate = anyone - y[anyone] + y[sources]
    targets = torch.where(uniform(len(sources)) < SAME_CLASS_SHARE, classmate, anyone)
    keys = torch.cat([sources * NODES + targets, targets * NODES + sources])[(sources != targets).repeat(2)].unique()

    means = SIGNAL * torch.nn.functional.normalize(normal(CLASSES, FEATURES), dim=1)
    x = means[y] + normal(NODES, FEATURES)
    share = torch.randperm(NODES, generator=rng, device="cpu") * 10 // NODES
    return Dataset(
        name="generated",
        edge_index=torch.stack([keys % NODES, keys // NODES]),
        num_nodes=NODES,
        x=x,
        y=y,
        train_mask=share < 1,
        val_mask=(share >= 1) & (share < 3),
        test_mask=share >= 3,
        notes=[f"Generated from seed {seed}: most edges join nodes of one class, and the features are noisy."],
    )
