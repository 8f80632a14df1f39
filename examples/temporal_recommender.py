"""Recommends what a user will buy next, from what had been bought until then.

python examples/temporal_recommender.py [--epochs N]

It is an ordinary PyG script but for the two marked imports, and needs no pyg-lib. The purchases are generated, so
nothing is downloaded. Each user's taste changes twice, so only the latest purchases tell the next one.
"""

import argparse

import torch
import torch.nn.functional as F
from torch_geometric.data import HeteroData

from gcnrt.loader import LinkNeighborLoader, NeighborLoader  # For torch_geometric.loader's.
from gcnrt.nn import HeteroConv, SAGEConv  # For torch_geometric.nn's.

USERS, ITEMS, GENRES, PURCHASES, DAYS, WIDTH = 300, 400, 20, 18_000, 360, 32
BUYS, BOUGHT_BY = ("user", "buys", "item"), ("item", "bought_by", "user")


def shop():
    """Purchases in the order of their days. An item's features hint at its genre, and users have none."""
    users, days = torch.randint(USERS, (PURCHASES,)), torch.randint(DAYS, (PURCHASES,)).sort().values
    tastes = torch.randint(GENRES, (USERS, 3))[users, 3 * days // DAYS]
    items = tastes + GENRES * torch.randint(ITEMS // GENRES, (PURCHASES,))
    data = HeteroData()
    data["user"].x = torch.ones(USERS, WIDTH)
    data["item"].x = torch.randn(GENRES, WIDTH)[torch.arange(ITEMS) % GENRES] + torch.randn(ITEMS, WIDTH)
    data[BUYS].edge_index, data[BOUGHT_BY].edge_index = torch.stack([users, items]), torch.stack([items, users])
    data[BUYS].time = data[BOUGHT_BY].time = days
    return data


class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = torch.nn.ModuleList(
            HeteroConv({relation: SAGEConv(WIDTH, WIDTH) for relation in (BUYS, BOUGHT_BY)}) for _ in range(2)
        )

    def forward(self, batch):
        hidden = self.convs[0](batch.x_dict, batch.edge_index_dict)
        return self.convs[1]({name: x.relu() for name, x in hidden.items()}, batch.edge_index_dict)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=2)
    epochs = parser.parse_args().epochs
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    data, model = shop().to(device), Encoder().to(device)  # It is sampled where it lives.
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    links, days, last_day = data[BUYS].edge_index, data[BUYS].time, DAYS - 30
    latest = {"num_neighbors": [4, 2], "time_attr": "time", "temporal_strategy": "last", "batch_size": 512}
    training = LinkNeighborLoader(
        data,
        edge_label_index=(BUYS, links[:, days <= last_day]),
        edge_label_time=days[days <= last_day] - 1,  # The day before, so that a purchase is not seen in its own sample.
        neg_sampling="triplet",
        shuffle=True,
        **latest,
    )

    for epoch in range(1, epochs + 1):
        for batch in training:
            optimizer.zero_grad()
            out, items = model(batch), batch["item"]
            margins = out["user"][batch["user"].src_index] * (
                out["item"][items.dst_pos_index] - out["item"][items.dst_neg_index]
            )
            loss = -F.logsigmoid(margins.sum(1)).mean()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch:3}  loss {loss.item():.4f}")

    @torch.no_grad()
    def embeddings(name):
        """As of the last day of training."""
        loader = NeighborLoader(
            data, input_nodes=name, input_time=torch.full((data[name].num_nodes,), last_day), **latest
        )
        return torch.cat([model(batch)[name][: batch[name].batch_size] for batch in loader])

    users, bought = links[:, days > last_day]
    recommended = (embeddings("user") @ embeddings("item").T).topk(40).indices
    hits = (recommended[users] == bought[:, None]).any(1)
    print(f"share of later purchases among a user's 40 recommendations {hits.float().mean():.3f}")


if __name__ == "__main__":
    main()
