from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from uncomb.models.errors import ModelError
from uncomb.models.training.loop import Checkpoint, Schedule, train
from uncomb.models.training.task import Attempt


class Doubling:
    """Learns y = 2x, with batch norm and dropout so that a resume has all kinds of state to get right."""

    def __init__(self):
        torch.manual_seed(0)
        self.network = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.05), nn.Linear(8, 3))
        self.critic = nn.Linear(3, 1)
        self.fed = []

    def feed(self, step):
        self.fed.append(step)

    def attempt(self, generator):
        inputs = torch.randn(32, 3, generator=generator)
        restored = self.network(inputs)
        return Attempt((restored - 2 * inputs).square().mean(), restored, 2 * inputs)

    def loss(self, generator):
        return self.attempt(generator).loss

    def validate(self):
        return -float((self.network(torch.eye(3)) - 2 * torch.eye(3)).square().mean())


QUICK = Schedule(40, learning_rate=0.1, validations=4, warm_up_steps=2)
STAGES = [QUICK, replace(QUICK, learning_rate=0.01, adversarial=0.1)]


def same(first, second):
    return all(np.array_equal(first.tensors[name], second.tensors[name]) for name in first.tensors)


def test_it_learns_and_the_seed_decides_the_result():
    trained = train(Doubling(), QUICK)
    assert trained.first_score < -1 < -0.1 < trained.score
    assert [point.step for point in trained.history] == [10, 20, 30, 40]
    assert same(trained, train(Doubling(), QUICK))
    assert not same(trained, train(Doubling(), replace(QUICK, seed=1)))


@pytest.mark.parametrize("stop_at", [13, 40, 55])
def test_a_stopped_run_resumes_to_the_same_weights(tmp_path, stop_at):
    checkpoint, first, second = Checkpoint(tmp_path / "run"), Doubling(), Doubling()
    stopped = train(first, STAGES, checkpoint=checkpoint, stop=lambda: len(first.fed) >= stop_at)
    assert (stopped.stopped, stopped.steps) == (True, stop_at)
    reported = []
    resumed = train(second, STAGES, reported.append, checkpoint=checkpoint)
    assert second.fed == list(range(stop_at, 80))
    assert tuple(reported) == resumed.history
    assert not resumed.stopped
    assert same(resumed, train(Doubling(), STAGES))


def test_a_checkpoint_of_another_run_is_refused_and_kept(tmp_path):
    path = tmp_path / "run"
    train(Doubling(), QUICK, checkpoint=Checkpoint(path, "one"))
    saved = path.read_bytes()
    for identity, schedule in (("two", QUICK), ("one", replace(QUICK, steps=41))):
        with pytest.raises(ModelError, match="other data or settings"):
            train(Doubling(), schedule, checkpoint=Checkpoint(path, identity))
    assert path.read_bytes() == saved
    path.write_bytes(saved[:-9])
    with pytest.raises(ModelError, match="damaged"):
        train(Doubling(), QUICK, checkpoint=Checkpoint(path, "one"))


def test_it_keeps_the_best_weights_but_an_adversarial_stage_keeps_its_own():
    def scored(*scores):
        task, remaining = Doubling(), iter(scores)
        task.validate = lambda: next(remaining)
        return task

    task, seen = scored(0, 1, 5, float("nan"), 2), []
    trained = train(task, QUICK, lambda _: seen.append(task.network[0].bias.tolist()))
    assert (trained.score, trained.tensors["0.bias"].tolist()) == (5, seen[1])
    task = scored(0, 1, 2, 3, 9, 8, 4, 6, 5)
    critic_before = task.critic.weight.clone()
    assert train(task, STAGES).score == 6
    assert not torch.equal(task.critic.weight, critic_before)


def test_the_time_budget_ends_a_run():
    trained = train(Doubling(), replace(QUICK, steps=10**9, minutes=0.003))
    assert trained.seconds >= 0.18
    assert trained.history[-1].done == 1


def test_a_plateau_cuts_the_rate_tenfold():
    task, places = Doubling(), []
    bias = task.network[3].bias
    task.loss = lambda _: 1 + bias[0] - bias[0].detach()
    schedule = Schedule(6, learning_rate=1, validations=6, decay="plateau", patience=2, warm_up_steps=0)
    train(task, schedule, lambda _: places.append(bias[0].item()))
    assert -np.diff(places) == pytest.approx([1, 1, 1, 0.1, 0.1], rel=1e-3)


def test_divergence_is_an_error():
    task = Doubling()
    task.loss = lambda generator: task.attempt(generator).loss * float("inf")
    with pytest.raises(ModelError, match="diverged"):
        train(task, QUICK)


def test_a_run_that_cannot_beat_its_start_gives_up_and_keeps_its_first_weights():
    task, starts = Doubling(), []
    task.validate = lambda: 1.0
    before = task.network[0].weight.detach().numpy().copy()
    schedule = replace(QUICK, validations=20, gives_up=True)
    trained = train(task, schedule, start=starts.append)
    assert (trained.gave_up, trained.stopped, trained.steps, starts) == (True, False, 12, [1.0])
    np.testing.assert_array_equal(trained.tensors["0.weight"], before)
    learning = train(Doubling(), schedule)
    assert (learning.gave_up, learning.steps) == (False, 40)
