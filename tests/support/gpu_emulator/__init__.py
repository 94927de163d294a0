"""A GPU for tests, made of a CPU. It needs Linux, gcc 12 or later and Triton.

It runs the PTX that Triton really compiles, and checks nothing after that: not ptxas, the driver or the hardware, and
no times. torch's own operations are the CPU's, and which of them wait for a GPU is a list in `torch_modes`. There is no
NCCL, autocast or second GPU. An unknown opcode raises NotImplementedError, but a new form of a known one may give a
wrong number instead, so check a mismatch against the PTX before blaming Triton.
"""
