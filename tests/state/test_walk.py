"""Python is said to repeat only if it does, and a guard holds only while it would give the same."""

import argparse
import collections
import contextlib
import copy
import copyreg
import dataclasses
import datetime
import enum
import functools
import io
import itertools
import logging
import math
import operator
import os
import random
import sqlite3
import sys
import threading
import time
import types

import numpy as np
import pytest
import torch

from gcnrt.state import Interrupted, Source, Walk, observing


def walked(function, interrupts=False):
    walk = Walk(Source())
    walk.add(walk.source.constant(function), function, "the function")
    with observing(walk, interrupts):
        function()
    return walk


class Plain:
    default = 1.0

    def __init__(self, **values):
        vars(self).update(values)

    @property
    def doubled(self):
        return 2 * self.value

    @functools.cached_property
    def lazy(self):
        return 3

    def __getitem__(self, at):
        return self.items[at]


@dataclasses.dataclass(slots=True)
class Slotted:
    value: float = 1.0


class Dotted(dict):
    __getattr__ = dict.__getitem__


class Kind(enum.Enum):
    FIRST, SECOND = 1, 2

    def doubled(self):
        return 2 * self.value


def installed(source, **scope):
    scope["__name__"] = "a_package.train"
    exec(compile(source, os.path.join(os.path.dirname(np.__path__[0]), "a_package", "train.py"), "exec"), scope)
    return scope


def with_default(values=[1.0]):  # noqa: B006
    return values[0]


def setting(holder, read, write):
    return lambda: (lambda held: (lambda: read(held), lambda: write(held)))(holder())


def module_with(**values):
    module = types.ModuleType("settings")
    vars(module).update(values)
    return module


def sequence_of(function):
    return pytest.importorskip("torch_geometric.nn").Sequential("x", [(function, "x -> x")])


def cached_settings():
    return functools.lru_cache(4)(lambda: Plain(value=1.0))


SETTINGS = {
    "attribute": setting(lambda: Plain(value=1), lambda it: it.value, lambda it: setattr(it, "value", 2)),
    "equal, of another type": setting(lambda: [1], lambda it: it[0], lambda it: it.__setitem__(0, 1.0)),
    "class": setting(lambda: type("C", (), {"value": 1}), lambda it: it.value, lambda it: setattr(it, "value", 2)),
    "base class": setting(
        lambda: type("D", (type("C", (), {"value": 1}),), {})(),
        lambda it: it.value,
        lambda it: setattr(type(it).__base__, "value", 2),
    ),
    "hidden default": setting(Plain, lambda it: it.default, lambda it: setattr(it, "default", 2)),
    "property": setting(lambda: Plain(value=1), lambda it: it.doubled, lambda it: setattr(it, "value", 2)),
    "operator": setting(lambda: Plain(items=[1]), lambda it: it[0], lambda it: it.items.insert(0, 2)),
    "slot": setting(Slotted, lambda it: it.value, lambda it: setattr(it, "value", 2)),
    "namespace": setting(lambda: argparse.Namespace(a=1), lambda it: it.a, lambda it: setattr(it, "a", 2)),
    "made-up name": setting(lambda: Plain(w1=1), lambda it: getattr(it, f"w{1}"), lambda it: setattr(it, "w1", 2)),
    "absent name": setting(Plain, lambda it: getattr(it, "late", 0), lambda it: setattr(it, "late", 2)),
    "exchanged name": setting(
        lambda: Plain(a=1), lambda it: it.default, lambda it: vars(it).update(default=vars(it).pop("a"))
    ),
    "vars": setting(lambda: Plain(a=1), lambda it: sum(vars(it).values()), lambda it: setattr(it, "a", 2)),
    "copy": setting(lambda: Plain(a=1), lambda it: copy.copy(it).a, lambda it: setattr(it, "a", 2)),
    "attrgetter": setting(
        lambda: Plain(ab=1), lambda it: operator.attrgetter("a" + chr(98))(it), lambda it: setattr(it, "ab", 2)
    ),
    "new key": setting(dict, lambda it: it.get("late"), lambda it: it.update(late=2)),
    "dotted dict": setting(lambda: Dotted(a=1), lambda it: it.a, lambda it: it.update(a=2)),
    "order": setting(lambda: collections.OrderedDict(a=1, b=2), lambda it: [*it], lambda it: it.move_to_end("a")),
    "chain": setting(lambda: collections.ChainMap({"a": 1}), lambda it: it["a"], lambda it: it.update(a=2)),
    "set": setting(set, lambda it: 1 in it, lambda it: it.add(1)),
    "deque": setting(lambda: collections.deque([1], 1), lambda it: it[0], lambda it: it.append(2)),
    "array": setting(lambda: np.ones(3), lambda it: it.sum(), lambda it: it.fill(2)),
    "enum": setting(lambda: [Kind.FIRST], lambda it: it[0].value, lambda it: it.__setitem__(0, Kind.SECOND)),
    "enum's method": setting(lambda: [Kind.FIRST], lambda it: it[0].doubled(), lambda it: it.insert(0, Kind.SECOND)),
    "name that ends in a constant": setting(
        lambda: Plain(ab=1, start="a"), lambda it: getattr(it, it.start + "b"), lambda it: setattr(it, "ab", 2)
    ),
    "name that is chosen": setting(
        lambda: Plain(ab=1), lambda it: getattr(it, "a" + chr(98) if it else "c"), lambda it: setattr(it, "ab", 2)
    ),
    "name of a call's result": setting(
        lambda: {"owner": Plain(ab=1), "name": "ab"},
        lambda it: getattr(it.get("owner"), it["name"]),
        lambda it: setattr(it["owner"], "ab", 2),
    ),
    "function as a method": setting(lambda: Plain(act=abs), lambda it: it.act(1), lambda it: setattr(it, "act", round)),
    "torch's closure": setting(
        lambda: [torch.optim.swa_utils.get_ema_avg_fn(0.9)],
        lambda it: it[0](1.0, 2.0, None),
        lambda it: it.__setitem__(0, torch.optim.swa_utils.get_ema_avg_fn(0.5)),
    ),
    "number in a ParameterList": setting(
        lambda: torch.nn.ParameterList([1.0]), lambda it: it[0], lambda it: it.__setitem__(0, 2.0)
    ),
    "function in PyG's Sequential": setting(
        lambda: sequence_of(functools.partial(lambda x, gain: x * gain, gain=1)),
        lambda it: it(1),
        lambda it: it[0].keywords.update(gain=2),
    ),
    "module": setting(lambda: module_with(a=1), lambda it: it.a, lambda it: setattr(it, "a", 2)),
    "function's attribute": setting(lambda: lambda: 0, lambda it: vars(it).get("a"), lambda it: setattr(it, "a", 2)),
    "function in a list": setting(lambda: [math.sin], lambda it: it[0](1), lambda it: it.__setitem__(0, math.cos)),
    "partial": setting(lambda: functools.partial(dict, a=1), lambda it: it(), lambda it: it.keywords.update(a=2)),
    "default argument": setting(lambda: with_default, lambda it: it(), lambda it: it.__defaults__[0].insert(0, 2)),
    "cached object": setting(cached_settings, lambda it: it().value, lambda it: setattr(it(), "value", 2)),
    "thread's own": setting(threading.local, lambda it: getattr(it, "a", 1), lambda it: setattr(it, "a", 2)),
    "tensor's attribute": setting(
        lambda: (vars(tensor := torch.ones(1)).update(a=1), tensor)[1], lambda it: it.a, lambda it: setattr(it, "a", 2)
    ),
    "torch's layer": setting(
        torch.nn.LeakyReLU, lambda it: it(torch.ones(1)), lambda it: setattr(it, "negative_slope", 2)
    ),
    "hook": setting(torch.nn.ReLU, lambda it: it(torch.ones(1)), lambda it: it.register_forward_hook(lambda *_: None)),
    "installed package": setting(
        lambda: installed("BETA = 1\ndef read():\n    return BETA")["read"],
        lambda it: it(),
        lambda it: it.__globals__.update(BETA=2),
    ),
    "decorated": setting(
        lambda: torch.no_grad()(installed("BETA = 1\ndef read():\n    return BETA")["read"]),
        lambda it: it(),
        lambda it: it.__wrapped__.__globals__.update(BETA=2),
    ),
}


def test_a_copy_is_followed_whatever_has_registered_a_reducer(monkeypatch):
    monkeypatch.setitem(copyreg.dispatch_table, sqlite3.Cursor, lambda cursor: (list, ()))
    read, _ = SETTINGS["copy"]()
    read()
    walk = walked(read)
    assert walk.unchecked is None and (guard := walk.guard("", "True")).run()
    monkeypatch.setitem(copyreg.dispatch_table, Plain, lambda plain: (Plain, ()))
    assert not guard.run()


@pytest.mark.parametrize("name", SETTINGS)
def test_a_guard_holds_until_what_was_read_changes(name):
    read, write = SETTINGS[name]()
    read()
    walk = walked(read)
    assert (walk.unchecked, walk.change) == (None, None)
    guard = walk.guard("", "True")
    assert guard.run()
    write()
    assert guard.run() is None


@pytest.mark.parametrize(
    "read", [lambda: os.environ["GAIN"], lambda: os.environ.get("GAIN"), lambda: os.getenv("GAIN")]
)
def test_the_environment_is_guarded(read, monkeypatch):
    monkeypatch.setenv("GAIN", "1")
    guard = walked(read, interrupts=True).guard("", "True")
    assert guard.run()
    monkeypatch.setenv("GAIN", "2")
    assert guard.run() is None


def test_what_no_executed_line_names_may_change():
    trainer, epoch, is_verbose = Plain(value=1, history=[], stream=iter(())), 0, False

    def read():
        if is_verbose:
            print(epoch, time.time(), next(trainer.stream))
        logging.getLogger  # noqa: B018
        with contextlib.nullcontext():
            return trainer.doubled * math.sqrt(np.float32(2))

    guard = walked(read, interrupts=True).guard("", "True")
    trainer.history.append(1)
    epoch += 1
    assert guard.run()
    is_verbose = True
    assert guard.run() is None and guard.last_change().name == "is_verbose"
    assert guard.last_change().line == (__file__, read.__code__.co_firstlineno + 1)


def test_a_method_or_a_name_that_is_spelled_out_leads_to_nothing_else():
    trainer = Plain(step=0, stream=iter(()), config=Plain(), optimizer=Plain(step=int))

    def read():
        trainer.optimizer.step()
        return hasattr(trainer, "scaler"), getattr(trainer.config, "beta", 1.0)

    guard = walked(read, interrupts=True).guard("", "True")
    trainer.step += 1
    assert guard.run()
    trainer.config.beta = 0.5
    assert guard.run() is None


def using(holder, use):
    return lambda: (lambda held: (held, lambda: use(held)))(holder())


CHANGES = {
    "counter": using(lambda: Plain(value=1), lambda it: setattr(it, "value", it.value + 1)),
    "new attribute": using(Plain, lambda it: setattr(it, "value", 1)),
    "cached property": using(Plain, lambda it: it.lazy),
    "slot": using(Slotted, lambda it: setattr(it, "value", 2)),
    "class": using(lambda: type("C", (), {"value": 1}), lambda it: setattr(it, "value", 2)),
    "list": using(list, lambda it: it.append(1)),
    "bound method": using(lambda: [].append, lambda it: it(1)),
    "dict": using(lambda: {"a": 1}, lambda it: it.update(a=2)),
    "defaultdict": using(lambda: collections.defaultdict(list), lambda it: it["loss"].append(1)),
    "Counter": using(collections.Counter, lambda it: it.update("a")),
    "array": using(lambda: np.zeros(2), lambda it: it.fill(1)),
    "equal tensor": using(lambda: [torch.ones(1)], lambda it: it.__setitem__(0, it[0].clone())),
    "buffer": using(lambda: torch.nn.BatchNorm1d(1), lambda it: setattr(it, "running_mean", torch.ones(1))),
    "global": using(lambda: installed("N = 0\ndef count():\n    global N\n    N += 1")["count"], lambda it: it()),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_noticed_and_undone(name):
    _, change = CHANGES[name]()
    walk = walked(change)
    guard = walk.guard("", "True")
    assert walk.change is not None and walk.change.line is not None
    walk.undo()
    assert walk.values.snapshot.first_change() == [] and guard.run()


def imports_a_clock():
    from time import perf_counter

    return perf_counter()


def logs():
    logger = logging.Logger("training", logging.INFO)
    logger.addHandler(logging.StreamHandler(io.StringIO()))
    return logger


UNCHECKED = {
    "iterator": using(lambda: iter(range(9)), next),
    "generator": using(lambda: (each for each in range(9)), lambda it: next(it)),
    "cycle": using(lambda: itertools.cycle([1]), lambda it: next(it)),
    "random": using(list, lambda _: random.random()),
    "Random": using(random.Random, lambda it: it.choice([1, 2])),
    "NumPy's functions": using(list, lambda _: np.random.rand()),
    "NumPy's generator": using(np.random.default_rng, lambda it: it.beta(2, 2)),
    "torch's generator": using(torch.Generator, lambda it: torch.rand(1, generator=it)),
    "seed": using(list, lambda _: torch.manual_seed(0)),
    "clock": using(list, lambda _: time.time()),
    "date": using(list, lambda _: datetime.datetime.now()),
    "late import": using(list, lambda _: imports_a_clock()),
    "print": using(list, lambda _: print(end="")),
    "stream": using(list, lambda _: sys.stdout.write("")),
    "file": using(list, lambda _: open(os.devnull).close()),
    "log": using(logs, lambda it: it.info("a step")),
    "save": using(list, lambda _: torch.save(1, os.devnull)),
    "loader": using(lambda: torch.utils.data.DataLoader([1, 2]), lambda it: next(iter(it))),
    "thread": using(list, lambda _: threading.Thread(target=int).start()),
    "globals": using(list, lambda _: globals()["__name__"]),
    "cache that fills": using(lambda: functools.cache(lambda: 1), lambda it: it()),
}


@pytest.mark.parametrize("name", UNCHECKED)
def test_what_cannot_be_vouched_for_is_met_before_it_runs(name):
    _, use = UNCHECKED[name]()
    states = random.getstate(), np.random.get_state()[2]
    with pytest.raises(Interrupted):
        walked(use, interrupts=True)
    assert (random.getstate(), np.random.get_state()[2]) == states


def test_code_that_nothing_leads_to_is_not_vouched_for():
    x, gain = torch.ones(1, requires_grad=True), [1.0]
    loss = x.sum()
    loss.grad_fn.register_prehook(lambda gradients: (gradients[0] * gain[0],))
    assert walked(lambda: loss.backward()).unchecked.name == "<lambda>"


def test_a_debuggers_tracer_is_put_back():
    def tracer(*_):
        return None

    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        walked(lambda: 1)
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(before)


@pytest.mark.parametrize("updates", [True, False])
def test_a_gradient_scaler_repeats_if_it_is_updated(updates):
    weight, scaler = torch.ones(1, requires_grad=True), torch.amp.GradScaler("cpu")
    optimizer = torch.optim.SGD([weight], 0.1)

    def step(updates=updates):
        scaler.scale(weight.sum()).backward()
        scaler.step(optimizer)
        if updates:
            scaler.update()

    step(True)
    assert (walked(step).change is None) == updates
