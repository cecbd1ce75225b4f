"""How the two PyTorch sides differ."""

import contextlib
from collections.abc import Iterable
from typing import Any

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.allow_tf32 = False  # Its convolutions would not be float32, as ours and its other layers are.


def autocast(best: bool) -> contextlib.AbstractContextManager[Any]:
    """bfloat16 for the best side, on a device that has instructions for it."""
    has_bfloat16 = DEVICE == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.autocast(DEVICE, torch.bfloat16, best and has_bfloat16)


def compiled(function: Any, best: bool) -> Any:
    """On a GPU the best side is compiled into CUDA graphs. On two cores compiling outlasts the workloads."""
    return torch.compile(function, mode="reduce-overhead") if best and DEVICE == "cuda" else function


def optimiser(parameters: Iterable[Any], config: Any, best: bool) -> torch.optim.AdamW:
    """AdamW, fused for the best side."""
    return torch.optim.AdamW(parameters, config.learning_rate, weight_decay=config.weight_decay, fused=best or None)


def step(model: torch.nn.Module, optimiser: torch.optim.AdamW, loss: torch.Tensor) -> None:
    """One clipped update."""
    optimiser.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimiser.step()


def wait() -> None:
    """Returns when the device is idle."""
    if DEVICE == "cuda":
        torch.cuda.synchronize()
