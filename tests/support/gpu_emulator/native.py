"""Builds the scheduler and the opcodes with gcc, and keeps the libraries on disk."""

import ctypes
import hashlib
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from gpu_emulator.opcodes import body_of
from viewsmith.exchange.atomic import replacing

_HERE = Path(__file__).parent
_CACHE = Path(tempfile.gettempdir(), "viewsmith-gpu-emulator")
_GCC = "gcc -O2 -march=native -ffp-contract=off -fno-math-errno -fno-strict-aliasing -fwrapv -shared -fPIC -w"
_addresses = {}


@cache
def scheduler():
    return _build((_HERE / "machine.c").read_text())


def functions_for(opcodes):
    """The address of a function for each pair of an opcode and its number of operands."""
    if new := sorted(set(opcodes) - _addresses.keys()):
        bodies, unknown = [], []
        for opcode in new:
            try:
                bodies.append(body_of(*opcode))
            except KeyError:
                unknown.append(opcode)
        if unknown:
            raise NotImplementedError(f"PTX opcodes {unknown}")
        functions = (f"void op{i}(Warp *w, const Op *op, u32 mask) {{ {body} }}" for i, body in enumerate(bodies))
        library = _build("\n".join(['#include "machine.h"', *functions]))
        for i, opcode in enumerate(new):
            _addresses[opcode] = ctypes.cast(getattr(library, f"op{i}"), ctypes.c_void_p).value
    return [_addresses[opcode] for opcode in opcodes]


def _build(source):
    digest = hashlib.sha256((_GCC + source + (_HERE / "machine.h").read_text()).encode())
    path = _CACHE / f"{digest.hexdigest()[:20]}.so"
    if not path.exists():
        _CACHE.mkdir(exist_ok=True)
        with replacing(path) as partial:
            command = [*_GCC.split(), f"-I{_HERE}", "-xc", "-", "-o", partial, "-lm"]
            subprocess.run(command, input=source, text=True, check=True)
    return ctypes.CDLL(str(path))
