"""TrainingSet in a plain DataLoader."""

import pickle
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

from darknet_py import DarknetLoss, load
from darknet_py.training.dataset import TrainingSet

from ..classifier_project import classifier_cfg
from ..support import write_cfg
from ..training_project import training_cfg


def epoch(loader):
    return torch.cat([images for images, _ in loader])


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 1, "persistent_workers": True}])
@pytest.mark.filterwarnings("ignore:.*(fork|worker)")
def test_every_epoch_draws_anew_and_a_seed_repeats_it(options, data):
    images = TrainingSet(data, write_cfg(Path(), training_cfg(mosaic=1)))
    runs = []
    for _ in range(2):
        torch.manual_seed(1)
        loader = DataLoader(images, 4, **options)
        runs.append(torch.cat([epoch(loader), epoch(loader)]))
    assert runs[0].shape == (12, 3, 32, 32) and len(runs[0].unique(dim=0)) == 12 and torch.equal(*runs)


def test_an_item_is_its_image_with_its_boxes(data):
    images = TrainingSet(data, write_cfg(Path(), training_cfg(flip=0, head={"jitter": 0})), cache=1)
    items = list(pickle.loads(pickle.dumps(images)))
    assert len(items) == 6
    for number, (_, truths) in enumerate(items):
        written = [
            [float(word) for word in line.split()]
            for line in Path(f"images/train-{number}.txt").read_text().splitlines()
        ]
        torch.testing.assert_close(
            torch.tensor(sorted(truths[: len(written)].tolist())), torch.tensor(sorted(written)), atol=1e-3, rtol=0
        )
        assert not truths[len(written) :].any()


@pytest.mark.parametrize("kind", ["data", "patterns"])
def test_a_loop_of_ones_own_learns(kind, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    request.getfixturevalue(kind)
    net = load(write_cfg(Path(), training_cfg() if kind == "data" else classifier_cfg())).train()
    loader = DataLoader(TrainingSet(next(Path().glob("*.data")), net), 6, shuffle=True)
    criterion, optimizer, losses = DarknetLoss(net), torch.optim.Adam(net.parameters(), 0.02), []
    while len(losses) < 40:
        for images, truths in loader:
            optimizer.zero_grad()
            losses.append(criterion(images, truths))
            losses[-1].backward()
            optimizer.step()
    assert sum(losses[-5:]) < 0.8 * sum(losses[:5])
