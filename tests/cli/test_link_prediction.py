"""gcnrt train --task link, and the links that gcnrt predict then finds."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from csv_rows import read_rows, write_rows

from gcnrt.cli.links.network import LinkNetwork
from gcnrt.cli.links.ranking import Ranking
from gcnrt.cli.links.task import make_link_task
from gcnrt.cli.recipes import ModelName, recipe_for
from gcnrt.datasets import Dataset

pytestmark = pytest.mark.usefixtures("in_empty_folder")

LINK = "--task", "link", "--epochs", 40, "--hidden", 16, "--save", "m", "--json"
NODES, GROUPS = 120, 6


def task_for(data, model="gcn", device="cpu"):
    recipe = recipe_for(ModelName(model), "links", hidden=8)
    return make_link_task(data, recipe, torch.device(device)), recipe


def pairs_of(edge_index):
    return set(map(frozenset, edge_index.T.tolist()))


def grouped(count, shift=0):
    """Pairs whose second is `shift` groups after the first. A node's group is its number modulo GROUPS."""
    first, second = np.random.default_rng(shift).integers(NODES, size=(2, count)).tolist()
    return [(a, b - b % GROUPS + (a + shift) % GROUPS) for a, b in zip(first, second, strict=True)]


def test_cora_reaches_the_published_auc(cli, device, test_data):
    run = cli("train", test_data / "files/cora", "--task", "link", "--epochs", 100, "--device", device, "--json").json
    assert run["task"] == "link prediction" and run["test_roc_auc"] >= 0.90


@pytest.mark.parametrize("model", ["gcn", "gine", "rgcn"])
def test_no_message_crosses_a_held_out_link_or_its_reverse_or_repeat(model, device):
    edges = torch.randint(40, (2, 200))
    edges = torch.cat([edges, edges[:, :99], edges[:, 50:].flip(0)], 1)
    data = Dataset("toy", edges, 40, edge_type=torch.randint(3, edges.shape[1:]), edge_weight=torch.rand(449) + 1)
    task, _ = task_for(data, model, device)
    train, val, test = (pairs_of(links[::2]) for links in (task.train, task.val, task.test))
    loops = {pair for pair in pairs_of(edges) if len(pair) == 1}
    assert pairs_of(task.edge_index) == train | loops and val and test
    assert len(train | val | test | loops) == len(train) + len(val) + len(test) + len(loops) == len(pairs_of(edges))


def test_a_given_split_is_kept_but_for_copies_of_held_out_triples():
    triples = torch.tensor([[0, 0, 1], [1, 0, 2], [2, 0, 1], [1, 1, 2], [3, 0, 0], [1, 0, 2], [3, 0, 0]]).T
    data = Dataset("toy", triples[::2], 4, edge_type=triples[1], edge_split=torch.tensor([0, 0, 0, 0, 0, 2, 1]))
    task, _ = task_for(data, "rgcn")
    assert sorted(task.train.T.tolist()) == [[0, 0, 1], [1, 1, 2]] and task.edge_index.shape[1] == 4
    assert (task.val.T.tolist(), task.test.T.tolist()) == ([[3, 0, 0]], [[1, 0, 2]])
    assert any(note.startswith("3 training edges") for note in task.notes)


def test_links_at_random_are_not_learned(cli, device):
    pairs = np.random.default_rng(0).integers(400, size=(3000, 2)).tolist()
    write_rows("edges.csv", [{"source": a, "target": b} for pair in pairs for a, b in (pair, pair[::-1], pair)])
    assert 0.4 < cli("train", "edges.csv", *LINK, "--device", device).json["test_roc_auc"] < 0.6


def test_ranks_are_those_of_a_plain_search(device):
    edges, types = torch.randint(30, (2, 200)), torch.randint(3, (30,))
    task, recipe = task_for(Dataset("toy", edges, 30, edge_type=edges[0] % 2, node_type=types), device=device)
    network, known = LinkNetwork(recipe, task).to(device).eval(), torch.cat([task.train, task.val, task.test], 1)
    nodes, triples, types = network(*task.arguments).detach(), set(map(tuple, known.T.tolist())), types.tolist()
    fits, ranks, areas = {(types[s], s % 2, types[t]) for s, t in edges.T.tolist()}, [], []
    for (source, relation, target), query in zip(
        task.test.T.tolist(), network.queries(nodes, *task.test[:2]), strict=True
    ):
        rivals = [c for c in range(30) if c != source and (source, relation, c) not in triples]
        scores = [nodes[c] @ query for c in rivals if (types[source], relation, types[c]) in fits]
        ranks.append(1 + sum(int(score > nodes[target] @ query) for score in scores))
        areas.append(1 - (ranks[-1] - 1) / len(scores))
    wanted = {"roc_auc": areas, "mrr": 1 / np.array(ranks), "hits_at_10": np.array(ranks) <= 10}
    with torch.no_grad():
        found = Ranking(network, task, known).scores(nodes, task.test)
    assert found == pytest.approx({name: np.mean(values) for name, values in wanted.items()})


@pytest.mark.parametrize("model", ["gcn", "sage", "gat"])
def test_the_best_links_are_new_and_within_groups(cli, device, model):
    write_rows("edges.csv", [{"source": f"n{a}", "target": f"n{b}"} for a, b in grouped(700)])
    assert cli("train", "edges.csv", *LINK, "--model", model, "--device", device).json["test_roc_auc"] > 0.9
    cli("predict", "m", "edges.csv", "-o", "out.csv", "--top", 3, "--embeddings", "e.npy", "--device", device)
    rows = read_rows("out.csv")
    found = [(int(row["source"][1:]), int(row["target"][1:])) for row in rows]
    assert Counter(a for a, _ in found) == dict.fromkeys(range(NODES), 3) and np.load("e.npy").shape == (NODES, 16)
    assert all(a != b for a, b in found) and {*map(frozenset, found)}.isdisjoint(map(frozenset, grouped(700)))
    assert np.mean([a % GROUPS == b % GROUPS for a, b in found]) > 0.9
    assert [row["rank"] for row in rows[:3]] == ["1", "2", "3"] and float(rows[0]["score"]) > float(rows[2]["score"])


@pytest.mark.parametrize("model", ["gcn", "rgcn", "hgt"])
def test_triples_are_completed_under_their_relations(cli, device, model):
    shifts = {"peer": 0, "next": 1}
    triples = [(f"e{a}", name, f"e{b}") for name, shift in shifts.items() for a, b in grouped(700, shift)]
    write_rows("kg.csv", [dict(zip(("head", "relation", "tail"), each, strict=True)) for each in triples])
    run = cli("train", "kg.csv", *LINK, "--model", model, "--epochs", 100, "--hidden", 32, "--device", device).json
    cli("predict", "m", "kg.csv", "-o", "out.csv", "--top", 1, "--device", device)
    found = [(row["source"], row["relation"], row["target"]) for row in read_rows("out.csv")]
    assert run["test_roc_auc"] > 0.9 and set(found).isdisjoint(triples)
    assert np.mean([(int(b[1:]) - int(a[1:])) % GROUPS == shifts[name] for a, name, b in found]) > 0.9


def test_users_are_offered_films_that_they_have_not_rated_and_new_users_too(cli, device):
    ratings = [(user, film) for user, film in grouped(900) if film < 90]
    write_rows("ratings.csv", [{"userId": user, "movieId": film, "rating": film % 3 - 1} for user, film in ratings])
    users = [{"userId": user, "club": "abcdef"[user % GROUPS]} for user in range(NODES + GROUPS)]
    write_rows("users.csv", users[:NODES])
    files = "ratings.csv", "--features", "users.csv", "--device", device
    assert cli("train", *files, *LINK).json["test_roc_auc"] > 0.9
    write_rows("users.csv", users)
    cli("predict", "m", *files, "-o", "out.csv", "--top", 2, "--embeddings", "e.csv")
    found = [(int(row["source"]), int(row["target"])) for row in read_rows("out.csv")]
    assert len(found) == 2 * len(users) and set(found).isdisjoint(ratings) and max(film for _, film in found) < 90
    assert all(np.mean([a % GROUPS == b % GROUPS for a, b in each]) > 0.8 for each in (found, found[2 * NODES :]))
    assert Counter(row["type"] for row in read_rows("e.csv")) == {"userId": len(users), "movieId": 90}


def test_features_that_say_nothing_do_not_keep_ratings_from_being_learned(cli):
    write_rows("ratings.csv", [{"userId": user, "movieId": film} for user, film in grouped(1500)])
    genres = np.random.default_rng(1).choice(["Drama", "Crime", "Comedy|Drama"], NODES)
    write_rows("movies.csv", [{"movieId": film, "genres": each} for film, each in enumerate(genres)])
    run = cli("train", "ratings.csv", "--features", "movies.csv", *LINK, "--epochs", 60, "--device", "cpu").json
    assert run["test_roc_auc"] > 0.9


def test_users_are_classified_by_their_films(cli):
    write_rows("ratings.csv", [{"userId": user, "movieId": film} for user, film in grouped(900)])
    write_rows("users.csv", [{"id": user, "club": "abcdef"[user % GROUPS]} for user in range(NODES)])
    run = cli("train", "ratings.csv", "--labels", "users.csv", "--epochs", 100, "--save", "m", "--json").json
    cli("predict", "m", "ratings.csv", "-o", "out.csv")
    rows = read_rows("out.csv")
    assert [(row["id"], row["type"]) for row in rows] == [(str(user), "userId") for user in range(NODES)]
    right = [row["class"] == "abcdef"[int(row["id"]) % GROUPS] for row in rows if row["split"] == "test"]
    assert np.mean(right) == run["test_accuracy"] > 0.8


def test_a_resumed_run_is_the_unbroken_one(cli):
    options = "train", *LINK, "--device", "cpu", "--epochs"
    cli(*options, 2, "--checkpoint", "run.pt")
    resumed, unbroken = cli(*options, 4, "--checkpoint", "run.pt", "--resume").json, cli(*options, 4).json
    assert resumed["loss"] == pytest.approx(unbroken["loss"], rel=1e-5)


@pytest.mark.parametrize("edges", [[[0], [1]], [[0, 1, 2], [1, 2, 0]], [[0, 0, 2], [1, 0, 3]]], ids=str)
def test_the_smallest_graphs_train_and_predict(cli, edges):
    np.savez("g.npz", edge_index=edges)
    assert cli("train", "g.npz", *LINK, "--epochs", 2).status == cli("predict", "m", "g.npz", "-o", "o.csv").status == 0


def test_mistakes(cli, monkeypatch):
    assert "--fanout" in cli("train", *LINK, "--fanout", 2).mistake
    data = Dataset("toy", torch.tensor([[0, 2], [1, 3]]), 4)
    for fields, words in (
        ({"graph_ptr": torch.tensor([0, 2, 4])}, "collection"),
        ({"edge_index": torch.ones(2, 1).long()}, "no edge"),
    ):
        monkeypatch.setattr("gcnrt.datasets.load", lambda *_, fields=fields, **options: replace(data, **fields))
        assert words in cli("train", "toy", *LINK).mistake
