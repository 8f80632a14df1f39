"""Fits the GPU cost model to measure.py's generated graphs, and checks it on the real ones. Needs no GPU.

python benchmarks/cost_model/fit.py measured.jsonl [--write]

--write puts the coefficients into each family's Terms. "Pick" is the fastest time measured over the time of the
setting that the model ranks first, or over the best of its first eight, which is about what autotuning finds.
"""

import argparse
import json
import re
from pathlib import Path

import torch
from records import from_json

from gcnrt._native import C

KERNELS = Path(__file__).parents[2] / "csrc" / "kernels"
TERM = re.compile(r'(Term k\w+\{"(\w+)", (\w+), )([^}]+)')
# As in the model. The first is fixed time, and the others combine as a 4-norm.
RESOURCES = ["kFixed", "kMemory", "kL2", "kIssue", "kLatency", "kTail"]
PHASES = 2


class Samples:
    """Loads [setting, phase, term], and each setting's time and the line that it came from."""

    def __init__(self, lines, terms):
        loads, self.times, self.lines = [], [], []
        for number, line in enumerate(lines):
            problem = from_json(C.Problem(), line["problem"])
            for settings, us in line["times"]:
                row = [[0.0] * len(terms) for _ in range(PHASES)]
                for phase, name, _, _, load in C.itemise(problem, from_json(C.Settings(), settings)):
                    row[phase][terms[name]] += load
                loads.append(row), self.times.append(us), self.lines.append(number)
        self.loads, self.times, self.lines = map(torch.tensor, (loads, self.times, self.lines))
        self.fastest = torch.full((len(lines),), torch.inf).scatter_reduce(0, self.lines, self.times, "amin")

    def estimates(self, coefficients, resources):
        busy = self.loads @ (coefficients.unsqueeze(1) * resources)
        return (busy[..., 0] + (busy[..., 1:].square().square().sum(2) + 1e-12).sqrt().sqrt()).sum(1)

    def loss(self, estimates):
        """Errors between the fast settings of one problem matter most: they are what changes a choice."""
        errors, weights = (estimates / self.times).log(), (self.fastest[self.lines] / self.times).pow(2) + 0.03
        totals = torch.zeros(len(self.fastest)).index_add(0, self.lines, weights)
        shared = torch.zeros(len(self.fastest)).index_add(0, self.lines, weights * errors) / totals
        return (weights / totals[self.lines] * (errors - 0.7 * shared[self.lines]).square()).sum() / len(totals)

    def summary(self, estimates):
        words = [f"median error {(estimates / self.times).log().abs().median().expm1():.0%}"]
        for count in (1, 8):
            ranked = [
                self.times[self.lines == line][estimates[self.lines == line].argsort()] for line in self.lines.unique()
            ]
            picks = torch.stack([times.min() / times[:count].min() for times in ranked])
            words.append(f"pick of {count}: {picks.log().mean().exp():.3f}, lowest {picks.min():.2f}")
        return "; ".join(words)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measurements", type=Path, nargs="+")
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    sources = {path: source for path in sorted(KERNELS.rglob("*.cpp")) if TERM.search(source := path.read_text())}
    _, names, resources, starts = zip(*TERM.findall("".join(sources.values())), strict=True)
    resources = torch.eye(len(RESOURCES))[[RESOURCES.index(resource) for resource in resources]]
    lines = [json.loads(line) for path in args.measurements for line in path.read_text().splitlines()]
    terms = {name: index for index, name in enumerate(names)}
    generated = Samples([line for line in lines if line["graph"] == "generated"], terms)

    logarithms = torch.tensor([max(float(start), 1e-3) for start in starts]).log().requires_grad_()
    optimiser = torch.optim.Adam([logarithms], lr=0.08)
    for _ in range(300):
        optimiser.zero_grad()
        generated.loss(generated.estimates(logarithms.exp(), resources)).backward()
        optimiser.step()
    coefficients = logarithms.detach().exp()

    print("generated:", generated.summary(generated.estimates(coefficients, resources)))
    if real_lines := [line for line in lines if line["graph"] != "generated"]:
        real = Samples(real_lines, terms)
        print("real:     ", real.summary(real.estimates(coefficients, resources)))
    if args.write:
        fitted = dict(zip(names, coefficients.tolist(), strict=True))
        for path, source in sources.items():
            path.write_text(TERM.sub(lambda term: f"{term[1]}{fitted[term[2]]:.3g}", source))


if __name__ == "__main__":
    main()
