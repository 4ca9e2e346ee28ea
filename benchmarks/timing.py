"""Timing in turns, and the machine's ceilings. Needs only torch."""

import os
import platform
import time
from collections.abc import Callable, Mapping
from statistics import median

import torch


def machine() -> str:
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{os.cpu_count()} cores ({platform.machine()}), {gpu}, torch {torch.__version__}"


def seconds(job: Callable[[], object], calls: int = 1) -> float:
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    started = time.perf_counter()
    for _ in range(calls):
        job()
    wait()
    return (time.perf_counter() - started) / calls


def interleaved(
    jobs: Mapping[str, Callable[[], object]], rounds: int, calls: int = 1
) -> dict[str, float]:
    """Each job's median time. They take turns, so that all meet the same machine."""
    times = [{name: seconds(job, calls) for name, job in jobs.items()} for _ in range(rounds)]
    return {name: median(each[name] for each in times) for name in jobs}


def matmul_ceiling(device: str, dtype: torch.dtype) -> float:
    """FLOP/s, at best. On a CPU, numpy's BLAS is often quicker than torch's."""
    size = 8192 if device == "cuda" else 2048
    square = torch.randn(size, size, device=device, dtype=dtype)
    inputs = [square] if device == "cuda" else [square, square.numpy()]
    return 2 * size**3 / min(seconds(lambda x=x: x @ x) for x in inputs for _ in range(5))


def bandwidth(device: str) -> float:
    """Bytes read a second, at best."""
    data = torch.ones(1 << (29 if device == "cuda" else 26), device=device)
    return data.nbytes / min(seconds(data.sum) for _ in range(5))
