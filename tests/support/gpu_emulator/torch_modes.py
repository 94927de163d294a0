"""Makes torch treat marked tensors as a GPU's: their device, moves, waits and recording. The CPU does the sums."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from gpu_emulator.memory import CPU, GPU, bytes_of, is_gpu, on_gpu, storage_of, tensors_in

aten = torch.ops.aten
_EMPTY = {aten.empty, aten.new_empty, aten.empty_like, aten.empty_strided, aten.new_empty_strided}
_WAITING = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal, aten._unique2, aten.is_nonzero}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Operations(TorchDispatchMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        with torch._C.DisableTorchFunction():
            return self._run(operation, arguments, options or {})

    def _run(self, operation, arguments, options):
        gpu, packet, inputs = self.gpu, operation.overloadpacket, tensors_in((arguments, options))
        there = any(map(on_gpu, inputs)) if gpu.target is None else gpu.target
        if not there or operation.is_view:
            return operation(*arguments, **options)
        if gpu.target is None:
            self._check(operation, arguments, inputs)
        if gpu.graph and operation._schema.is_mutable:
            result = options.get("out", arguments[0])  # What is recorded does not happen.
        else:
            result = operation(*arguments, **options)
        known = {id(storage_of(each)) for each in inputs}
        new = [each for each in tensors_in(result) if id(storage_of(each)) not in known]
        if gpu.graph and packet not in _EMPTY and (new or operation._schema.is_mutable):
            gpu.graph.add(lambda *given: self._again(operation, *given), arguments, options, result if new else ())
        for tensor in new:
            gpu.adopt(tensor)
            if packet in _EMPTY:
                bytes_of(tensor).fill_(255)
        return result

    @staticmethod
    def _again(operation, arguments, options, results):
        for old, new in zip(tensors_in(results), tensors_in(operation(*arguments, **options)), strict=False):
            old.copy_(new)

    def _check(self, operation, arguments, inputs):
        packet = operation.overloadpacket
        if packet in _WAITING:
            self.gpu.wait(packet.__name__)
        if packet in _INDEXING:
            indices = tensors_in(arguments[1])
            if not on_gpu(arguments[0]):
                raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
            if any(index.dtype == torch.bool or not on_gpu(index) for index in indices):
                self.gpu.wait("indexing")
            inputs = tensors_in((arguments[0], arguments[2:]))
        if packet is aten.copy_ and on_gpu(arguments[0]) != on_gpu(arguments[1]) and arguments[1].ndim:
            return self.gpu.wait("a copy between devices")
        writes_to_cpu = operation._schema.is_mutable and not on_gpu(inputs[0]) and packet is not aten.copy_
        if writes_to_cpu or any(each.ndim and not on_gpu(each) for each in inputs):
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but found cuda:0 and cpu in {operation}"
            )


class Functions(TorchFunctionMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, types, arguments=(), options=None):
        gpu, options, first = self.gpu, dict(options or {}), arguments[0] if arguments else None
        name = function.__self__.__name__ if function.__name__ == "__get__" else function.__name__
        there = torch.is_tensor(first) and on_gpu(first)
        if there and name in ("device", "is_cpu", "is_cuda"):
            return {"device": GPU, "is_cpu": False, "is_cuda": True}[name]
        if there and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        if there and name == "tolist":
            gpu.wait(name)
        if name == "pin_memory":
            pinned = first.clone()
            storage_of(pinned).pinned = True
            return pinned
        if name == "copy_" and there and not on_gpu(arguments[1]):
            return first.copy_(gpu.moved(arguments[1], True, options.get("non_blocking", False)))
        if name in ("to", "cpu", "cuda") and torch.is_tensor(first):
            rest, device = list(arguments[1:]), options.pop("device", None if name == "to" else name)
            if rest and torch.is_tensor(rest[0]):
                device, rest[0] = GPU if on_gpu(rest[0]) else CPU, rest[0].dtype
            elif rest and isinstance(rest[0], str | int | torch.device):
                device = rest.pop(0)
            rest = [each for each in rest if each is not None]
            result = (
                first.to(*rest, **options) if rest and isinstance(rest[0], torch.dtype) else first.to(CPU, **options)
            )
            crosses = device is not None and is_gpu(device) != there
            return gpu.moved(result, not there, options.get("non_blocking", False)) if crosses else result
        device, generator = options.get("device"), options.get("generator")
        if generator is not None and is_gpu(generator.device) != (there if device is None else is_gpu(device)):
            raise RuntimeError("the generator is on another device than its numbers")
        if name in ("tensor", "as_tensor", "new_tensor") and (
            (there and device is None) or (device is not None and is_gpu(device))
        ):
            result = function(*arguments, **options | {"device": CPU})
            return result if on_gpu(result) else gpu.moved(result, True, False)
        if device is not None and name != "device":
            with gpu.making(is_gpu(device)):
                return function(*arguments, **options | {"device": CPU})
        return function(*arguments, **options)
