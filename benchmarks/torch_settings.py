"""The settings in which tuned PyTorch (`torch_best`) differs from eager PyTorch (`torch_usual`)."""

import contextlib
from collections.abc import Iterable
from typing import Any

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# With TF32, PyTorch's convolutions would not be float32, as its other layers and ours are.
torch.backends.cudnn.allow_tf32 = False


def autocast(best: bool) -> contextlib.AbstractContextManager[Any]:
    """Returns a context that computes in bfloat16 if `best` is set and the device has instructions for it."""
    has_bfloat16 = DEVICE == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.autocast(DEVICE, torch.bfloat16, best and has_bfloat16)


def compiled(function: Any, best: bool) -> Any:
    """Compiles a function into CUDA graphs if `best` is set and there is a GPU, and otherwise returns it unchanged.

    On two CPU cores, compiling would take longer than the workloads.
    """
    return torch.compile(function, mode="reduce-overhead") if best and DEVICE == "cuda" else function


def optimiser(parameters: Iterable[Any], config: Any, best: bool) -> torch.optim.AdamW:
    """Returns AdamW with the config's learning rate and weight decay, fused if `best` is set."""
    return torch.optim.AdamW(parameters, config.learning_rate, weight_decay=config.weight_decay, fused=best or None)


def step(model: torch.nn.Module, optimiser: torch.optim.AdamW, loss: torch.Tensor) -> None:
    """Takes one step of the optimiser on `loss`, with the gradient's norm clipped to 1."""
    optimiser.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimiser.step()


def wait() -> None:
    """Returns when the device is idle."""
    if DEVICE == "cuda":
        torch.cuda.synchronize()
