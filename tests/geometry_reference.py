"""Geometry by brute force in float64."""

import itertools
import math

import numpy as np
import torch
from scipy.interpolate import BSpline


def squared_distances(x, y, batch_x=None, batch_y=None):
    """[len(y), len(x)], and infinite between clouds."""
    squares = (y.cpu().double()[:, None] - x.cpu().double()[None]).square().sum(-1)
    return squares if batch_x is None else squares.masked_fill(batch_y.cpu()[:, None] != batch_x.cpu(), math.inf)


def nearest_pairs(squares, k):
    """[2, E]: queries above points, nearest first and then by id."""
    values, ids = (each[:, :k] for each in squares.sort(dim=1, stable=True))
    return torch.stack([values.isfinite().nonzero()[:, 0], ids[values.isfinite()]])


def pairs_within(squares, r, most):
    within = squares < r * r
    return (within & (within.cumsum(1) <= (most or math.inf))).nonzero().T


def without_loops(squares):
    return squares.clone().fill_diagonal_(math.inf)


def farthest_points(x, count, first=0):
    squares, taken = squared_distances(x, x), [first]
    while len(taken) < count:
        taken.append(int(squares[taken].amin(0).argmax()))
    return taken[:count]


def periodic_edges(x, r, cell, pbc, steps):
    """The set of (neighbour, centre, *shift), among shifts of up to `steps`."""
    found = set()
    for shift in itertools.product(*[range(-steps, steps + 1) if repeats else [0] for repeats in pbc]):
        squares = squared_distances(x.double() + torch.tensor(shift).double() @ cell.double(), x)
        pairs = pairs_within(squares if any(shift) else without_loops(squares), r, None)
        found |= {(neighbour, centre, *shift) for centre, neighbour in pairs.T.tolist()}
    return found


def greedy_matching(edges, weights, order):
    clusters = {}
    for node in (each for each in order if each not in clusters):
        free = [(weights and weights[at], to) for at, (of, to) in enumerate(edges) if of == node and to not in clusters]
        if weights is None:
            partner = min((to for _, to in free if to != node), default=node)
        else:
            partner = max((each for each in free if each[0] >= 0), default=(0, node))[1]
        clusters[node] = clusters[partner] = min(node, partner)
    return [clusters[node] for node in range(len(order))]


def spline_shares(pseudo, sizes, are_open, degree):
    """[E, matrices]: each edge's share of each of the kernel's matrices, by SciPy's B-splines."""
    shares = np.ones((len(pseudo), 1))
    for values, size, is_open in zip(pseudo.detach().cpu().double().numpy().T, sizes, are_open, strict=True):
        intervals = size - degree * is_open
        knots = np.arange(-degree, intervals + degree + 2)
        along = np.zeros((len(pseudo), size))
        for spline, column in enumerate(BSpline.design_matrix(values * intervals, knots, degree).toarray().T):
            along[:, spline % size] += column
        shares = (along[:, :, None] * shares[:, None, :]).reshape(len(pseudo), -1)
    return torch.from_numpy(shares)
