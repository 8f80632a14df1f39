"""DistributedDataParallel and Lightning train our layers as they train PyG's."""

import pytest
import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel
from torch_features.cases import assert_close, batch, models

TRAINED_CASES = ["GCNConv", "GCNConv weighted", "SAGEConv max", "GraphConv"]


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for inputs in batches:
        optimizer.zero_grad()
        model(*inputs).sin().mean().backward()
        optimizer.step()


@pytest.fixture
def one_rank(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    distributed.init_process_group("gloo", init_method=(tmp_path / "rendezvous").as_uri(), rank=0, world_size=1)
    yield
    distributed.destroy_process_group()


@pytest.mark.usefixtures("one_rank")
@pytest.mark.parametrize("options", [{}, {"static_graph": True, "gradient_as_bucket_view": True}], ids=str)
@pytest.mark.parametrize("case", TRAINED_CASES)
def test_distributed_data_parallel(device, case, options):
    (ours, theirs), batches = models(case, device), [batch(device, 10 + index) for index in range(3)]
    train(DistributedDataParallel(ours, **options), batches)
    train(theirs, batches)
    assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.filterwarnings("ignore:::lightning")
@pytest.mark.parametrize("cached", [False, True])
def test_lightning_validates_in_inference_mode_and_then_trains(device, cached, tmp_path):
    lightning = pytest.importorskip("lightning")

    class Task(lightning.LightningModule):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def training_step(self, inputs):
            return self.model(*inputs).sin().mean()

        def validation_step(self, inputs):
            self.model(*inputs)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    (ours, theirs), inputs = models("GCNConv weighted", "cpu"), batch("cpu")
    ours.conv.cached = cached
    loader = torch.utils.data.DataLoader([inputs], batch_size=None)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    alone = [pytest.importorskip("lightning.pytorch.plugins.environments").LightningEnvironment()]
    trainer = lightning.Trainer(
        accelerator=device, devices=1, max_epochs=3, default_root_dir=tmp_path, plugins=alone, **quiet
    )
    trainer.validate(Task(ours), loader, verbose=False)
    trainer.fit(Task(ours), loader, loader)
    train(theirs, [inputs] * 3)
    saved = torch.load(trainer.checkpoint_callback.best_model_path, map_location="cpu")["state_dict"]
    assert_close(saved, Task(theirs).state_dict())
