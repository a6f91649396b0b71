"""One update of the weights."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from uncomb.models.errors import ModelError
from uncomb.models.training import ranks
from uncomb.models.training.schedule import Schedule
from uncomb.models.training.task import AdversarialTask, FedTask, Task

_EAGER_STEPS = 3
"""Libraries choose their algorithms and allocate on the first steps, which a capture must not see."""


def mixed_precision(device: torch.device) -> torch.autocast:
    """Returns a context that uses bfloat16 on GPUs that have it. On a CPU that is slower than float32."""
    native = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return torch.autocast("cuda" if native else "cpu", torch.bfloat16, enabled=native, cache_enabled=False)


class Stepper:
    """The optimisers of one stage."""

    def __init__(self, task: Task, schedule: Schedule) -> None:
        self._task, self._schedule = task, schedule
        self._feed = task.feed if isinstance(task, FedTask) else None
        self.device = next(task.network.parameters()).device
        on_cuda = self.device.type == "cuda"
        self._wants_graph = schedule.graph and on_cuda and ranks.count() == 1
        self._stream = torch.cuda.Stream(self.device) if self._wants_graph else None
        self._graph: torch.cuda.CUDAGraph | None = None
        self._taken = 0
        self._generator = torch.Generator(self.device)
        self._dropout = (
            torch.cuda.default_generators[self.device.index] if on_cuda else torch.default_generator
        )
        self._modules = {"network": task.network}
        self._peaks = {"network": schedule.learning_rate, "critic": schedule.critic_rate}
        self._duel = None
        if schedule.adversarial:
            if not isinstance(task, AdversarialTask):
                raise ModelError("This network has no adversarial stage: train it without one.")
            self._duel, self._modules["critic"] = task, task.critic
        self._optimisers = {
            name: torch.optim.Adam(
                [parameter for parameter in module.parameters() if parameter.requires_grad],
                # A graph reads the rate from the device.
                torch.zeros((), device=self.device) if self._wants_graph else 0.0,
                schedule.betas,
                weight_decay=schedule.weight_decay,
                fused=on_cuda or None,
                capturable=self._wants_graph,
            )
            for name, module in self._modules.items()
        }
        for module in self._modules.values():
            ranks.copy_from_first(module.state_dict().values())

    def step(self, step: int, rate_share: float) -> Tensor:
        """Takes one step, and returns the task's loss, which is valid until the next."""
        # Seeding each step makes a resumed run draw what an unbroken one would.
        seed = hash((self._schedule.seed, ranks.rank(), step)) % 2**62
        self._generator.manual_seed(seed)
        self._dropout.manual_seed(seed + 1)
        for name, optimiser in self._optimisers.items():
            group, rate = optimiser.param_groups[0], self._peaks[name] * rate_share
            group["lr"] = group["lr"].fill_(rate) if self._wants_graph else rate
        if self._feed:
            self._feed(step)
        self._taken += 1
        return self._replay(self._stream) if self._stream else self._update()

    def state(self) -> Iterator[tuple[str, Tensor]]:
        for name, module in self._modules.items():
            yield from ((f"{name}/{key}", tensor) for key, tensor in module.state_dict().items())
            for index, moments in self._optimisers[name].state_dict()["state"].items():
                yield from ((f"{name}-adam/{index}/{key}", tensor) for key, tensor in moments.items())

    def restore(self, state: dict[str, Tensor]) -> None:
        for name, module in self._modules.items():
            module.load_state_dict(under(name, state))
            optimiser, moments = self._optimisers[name], under(f"{name}-adam", state)
            saved = {}
            for index, parameter in enumerate(optimiser.param_groups[0]["params"]):
                if found := under(str(index), moments):
                    # Fused Adam needs its moments laid out in memory like their parameter.
                    saved[index] = {
                        key: torch.empty_like(parameter).copy_(tensor) if key != "step" else tensor
                        for key, tensor in found.items()
                    }
            optimiser.load_state_dict(optimiser.state_dict() | {"state": saved})

    def _replay(self, stream: torch.cuda.Stream) -> Tensor:
        with torch.cuda.device(self.device):
            if self._taken <= _EAGER_STEPS:
                stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(stream):
                    self._loss = self._update()
                torch.cuda.current_stream().wait_stream(stream)
                return self._loss
            if self._graph is None:
                self._graph = torch.cuda.CUDAGraph()
                self._graph.register_generator_state(self._generator)
                with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                    self._loss = self._update()
            self._graph.replay()
        return self._loss

    def _update(self) -> Tensor:
        if self._duel is None:
            with mixed_precision(self.device):
                loss = self._task.loss(self._generator)
            self._descend("network", loss)
            return loss.detach()
        critic = self._duel.critic
        with mixed_precision(self.device):
            loss, restored, truth = self._duel.attempt(self._generator)
            critics_loss = _cross_entropy(critic(truth), 1) + _cross_entropy(critic(restored.detach()), 0)
        self._descend("critic", critics_loss)
        critic.requires_grad_(False)
        with mixed_precision(self.device):
            total = loss + self._schedule.adversarial * _cross_entropy(critic(restored), 1)
        self._descend("network", total)
        critic.requires_grad_(True)
        return loss.detach()

    def _descend(self, name: str, loss: Tensor) -> None:
        optimiser = self._optimisers[name]
        optimiser.zero_grad()
        loss.backward()
        parameters = [p for p in optimiser.param_groups[0]["params"] if p.grad is not None]
        ranks.average([parameter.grad for parameter in parameters])
        if self._schedule.clip is not None:
            nn.utils.clip_grad_norm_(parameters, self._schedule.clip)
        optimiser.step()


def under(prefix: str, state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        key.removeprefix(f"{prefix}/"): value for key, value in state.items() if key.startswith(f"{prefix}/")
    }


def _cross_entropy(logits: Tensor, label: int) -> Tensor:
    return functional.softplus(-logits.float() if label else logits.float()).mean()
