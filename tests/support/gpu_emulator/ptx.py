"""Parses and launches the PTX that Triton compiled, with checks of addresses, races, barriers and Hopper's fences."""

import ctypes as ct
import re

import numpy as np

from gpu_emulator.native import functions_for, scheduler
from gpu_emulator.opcodes import KINDS

_SPECIAL = ["%tid.x", "%laneid", "%ctaid.x", "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z"]


class Fault(RuntimeError):
    """What a GPU would stop for, or get wrong only now and then."""


class _Machine(ct.Structure):
    _fields_ = (
        *((name, ct.c_void_p) for name in ("ops", "constants", "blocks")),
        *((name, ct.c_int) for name in ("block_count", "registers", "threads", "shared_bytes")),
        ("grid", ct.c_int * 3),
        *((name, ct.c_int) for name in ("resident", "races", "at")),
        *((name, ct.c_uint64) for name in ("seed", "limit", "executed", "longest")),
        ("fault", ct.c_char * 200),
        ("private", ct.c_char * 1024),
    )


def _statements(ptx):
    """Each with the line of Python that it came from. Registers that a { block } declares get names of their own."""
    body = re.search(r"\.entry .*?^\{$(.*?)^\}$", ptx, re.S | re.M)[1]
    origin, pending = "", ""
    for line in body.splitlines():
        code, _, comment = (part.strip() for part in line.partition("//"))
        if code.startswith(".loc"):
            origin = comment
        elif code.endswith(":"):
            yield code, origin
        else:
            *whole, pending = f"{pending} {code}".split(";")
            pending = pending.lstrip("{} \t")
            yield from ((text, origin) for each in whole if (text := each.lstrip("{} \t")) and text[0] != ".")


class Kernel:
    def __init__(self, ptx, threads, shared_bytes):
        self.name, self._threads, self._shared_bytes = re.search(r"\.entry (\w+)", ptx)[1], threads, shared_bytes
        self.parameter_count = len(re.findall(r"^\s*\.param ", ptx, re.M))
        self._registers = {name: index for index, name in enumerate(_SPECIAL)}
        self._constants = {f"{self.name}_param_{index}": index for index in range(self.parameter_count)}
        labels, rows, self._lines = {}, [], []
        for text, origin in _statements(ptx):
            if text.endswith(":"):
                labels[text[:-1]] = len(rows)
            else:
                rows.append(self._parsed(text))
                self._lines.append(f"`{' '.join(text.split())[:90]}`, from {origin}")
        self._operands = np.array([operand for row in rows for operand in row[1]] + [0], np.int32)
        starts = np.cumsum([0] + [len(row[1]) for row in rows[:-1]]) * 4 + self._operands.ctypes.data
        functions = functions_for([(row[0], len(row[1])) for row in rows])
        self._ops = np.array(
            [
                (
                    function,
                    start,
                    labels.get(offset, offset),
                    KINDS.get(opcode.split(".")[0], 0),
                    guard,
                    negated,
                    len(operands),
                )
                for function, start, (opcode, operands, offset, guard, negated) in zip(
                    functions, starts, rows, strict=True
                )
            ],
            "u8,u8,i8,i4,i4,i4,i4",
        )
        values = [value % 2**64 if isinstance(value, int) else 0 for value in self._constants]
        self._values = np.array([*values, 0], np.uint64)[:, None].repeat(32, 1)

    def _operand(self, text):
        if text in self._constants:
            return ~self._constants[text]
        if text == "global_smem" or re.match(r"-?\d", text):
            value = 0 if text[0] == "g" else int(text[2:], 16) if text[:2] in ("0f", "0d") else int(text.rstrip("U"), 0)
            return ~self._constants.setdefault(value, len(self._constants))
        if re.match(r"%\w+\.|%[a-z]+$|!", text) and text not in _SPECIAL:
            raise NotImplementedError(f"PTX operand {text}")
        return self._registers.setdefault(text, len(self._registers))

    def _parsed(self, text):
        negated, guard, opcode, rest = re.fullmatch(r"(?:@(!?)(\S+)\s+)?([\w.:]+)\s*(.*)", text, re.S).groups()
        offset = 0
        if opcode.startswith("bra"):
            offset, rest = rest.strip(), ""
        elif opcode.startswith("ld.param"):
            opcode = "mov.b64"
        elif opcode == "bar.warp.sync":
            opcode = "syncwarp"
        elif opcode.startswith("mov") and "{" in rest:
            opcode = ("unpack" if rest[0] == "{" else "pack") + opcode[3:]
        if found := re.search(r"\+\s*(-?\w+)\s*\]", rest):
            offset, rest = int(found[1], 0), rest.replace(found[0], "]")
        operands = [self._operand(each) for each in re.findall(r"[^\s,{}\[\]|]+", rest)]
        return opcode, operands, offset, self._operand(guard) if guard else -1, bool(negated)

    def launch(self, grid, parameters, blocks, *, seed=0, races=True, resident=6, limit=10**9):
        """`parameters` are bit patterns, and `blocks` the (start, end) of all memory that may be touched.

        Returns how many instructions all warps executed, and the longest-lived one.
        """
        assert len(parameters) == self.parameter_count, (self.name, len(parameters), self.parameter_count)
        self._values[: len(parameters)] = np.array(parameters, np.uint64)[:, None]
        table = np.array([(0, 0, 0, 0), *((*block, 0, 0) for block in sorted(blocks))], np.uint64)
        addresses = (array.ctypes.data for array in (self._ops, self._values, table))
        sizes = len(table), len(self._registers), self._threads, self._shared_bytes
        machine = _Machine(*addresses, *sizes, tuple(grid), resident, races, 0, seed, limit)
        if scheduler().launch(ct.byref(machine)):
            raise Fault(f"{self.name}: {machine.fault.decode()}, at {self._lines[machine.at]}")
        return machine.executed, machine.longest
