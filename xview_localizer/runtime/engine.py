"""The one way that a matcher calls a network: tensors in, a tuple of tensors out."""

from collections.abc import Callable

import torch

Engine = Callable[..., tuple[torch.Tensor, ...]]


def torch_engine(graph: Engine, network: torch.nn.Module) -> Engine:
    """Run `graph`, a method of `network`, on the GPU if there is one. Results come to the CPU."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device)

    def run(*inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with torch.no_grad():
            return tuple(each.cpu() for each in graph(*(each.to(device) for each in inputs)))

    return run
