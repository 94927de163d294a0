"""Run folders: one checkpoint, written atomically, and a lock while it is being trained."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import safetensors.torch

from viewsmith.exchange.atomic import replacing
from viewsmith.exchange.files.run_record import CHECKPOINT_FILE, RunRecord, damaged
from viewsmith.exchange.folders import claim_folder
from viewsmith.exchange.process.lock import lock_folder
from viewsmith.methods.contract import Tensors, Trainer


@contextmanager
def reading_checkpoint(run: Path) -> Iterator[None]:
    try:
        yield
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError, OverflowError) as error:
        raise damaged(run, error) from error


def read_tensors(run: Path, part: str) -> Tensors:
    """The "field" or "trainer" part of a checkpoint, on the CPU."""
    prefix = f"{part}."
    with safetensors.safe_open(run / CHECKPOINT_FILE, "pt") as file:
        # Copies, because Windows cannot replace a file that is still mapped.
        names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
        tensors = {name.removeprefix(prefix): file.get_tensor(name).clone() for name in names}
    if part == "field" and not are_finite(tensors):
        raise ValueError("its numbers are not finite")
    return tensors


def are_finite(tensors: Tensors) -> bool:
    return all(tensor.sum().isfinite() for tensor in tensors.values())


def save_checkpoint(run: Path, record: RunRecord, trainer: Trainer) -> None:
    parts = {"field": trainer.field.tensors(), "trainer": trainer.tensors()}
    tensors = {
        f"{part}.{name}": tensor.detach().cpu().contiguous()
        for part, named in parts.items()
        for name, tensor in named.items()
    }
    with replacing(run / CHECKPOINT_FILE, durable=True) as partial:
        # Not `save_file`: Python's own write reports a full disk as such, and honours the user's umask.
        partial.write_bytes(safetensors.torch.save(tensors, record.metadata()))


@contextmanager
def holding_run(run: Path) -> Iterator[None]:
    """Be the only job that trains in this folder."""
    claim_folder(run, "run")
    with lock_folder(run, ".lock", "training in"):
        for abandoned in run.glob(f".{CHECKPOINT_FILE}.*.partial"):
            abandoned.unlink()
        yield
