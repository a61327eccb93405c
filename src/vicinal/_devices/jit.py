"""Turns LLVM IR into machine code in this process."""

from __future__ import annotations

import ctypes
import functools
import itertools
import platform
import sys
import threading
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from vicinal._devices.base import DeviceError
from vicinal._forks import cached_property, without_forks
from vicinal._records import frozen

_OPTIONS = {"opt": 2, "reloc": "pic", "jit": True}

_lock = threading.Lock()  # for the linker
_serials = itertools.count()


@frozen
class Processor:
    """An instruction set, by LLVM's names for it."""

    name: str
    features: frozenset[str]

    @classmethod
    @functools.cache
    @without_forks()  # llvmlite has a lock of its own
    def host(cls) -> Processor:
        try:
            features = llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot list them on every system; the name implies them
            features = ""
        return cls(llvm.get_host_cpu_name(), frozenset(filter(None, features.split(","))))

    @cached_property
    @without_forks()
    def toolchain(self) -> str:
        versions = llvmlite.__version__, llvm.llvm_version_info, llvm.get_process_triple()
        return f"{versions} {self.name} {sorted(self.features)} {_OPTIONS}"

    @property
    def vector_bytes(self) -> int:
        return 64 if "+avx512bw" in self.features else 32 if "+avx2" in self.features else 16

    @property
    def vector_registers(self) -> int:
        is_apple = self.name.startswith("apple-")  # whose features LLVM does not list
        return 32 if is_apple or {"+avx512bw", "+neon"} & self.features else 16


def _machine(processor: Processor) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=processor.name, features=",".join(sorted(processor.features)), **_OPTIONS
    )


@functools.cache
def _idle_machines(processor: Processor) -> list[Any]:
    """Return the target machines that no compile is using. Each serves one at a time."""
    return []


@functools.cache
def _linker(processor: Processor) -> Any:
    return llvm.create_lljit_compiler(
        _machine(processor), use_jit_link=_needs_jit_link(), suppress_errors=True
    )


def _needs_jit_link() -> bool:
    """Whether code has to be linked by JITLink.

    On AArch64 the older linker may put constants out of their code's reach, and then aborts.

    Windows has only that one.
    """
    return platform.machine().lower() in ("aarch64", "arm64") and sys.platform != "win32"


def translate(source: str, name: str, processor: Processor) -> bytes:
    with without_forks():
        try:
            machine = (idle := _idle_machines(processor)).pop()
        except IndexError:
            machine = _machine(processor)
        try:
            # A context keeps every constant that it has seen, so each module has its own.
            with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
                module.verify()
                return _object_code(machine, module)
        except RuntimeError as error:
            raise DeviceError(f"cpu could not compile {name}: {error}") from error
        finally:
            idle.append(machine)


def _object_code(machine: Any, module: Any) -> bytes:
    """Do what `machine.emit_object` does, but outside the lock that llvmlite takes for every call.

    LLVM needs no lock between threads that each have their own context and machine.
    """
    library = llvm.ffi.lib
    with llvm.ffi.OutputString() as complaint:
        if not (
            code := library.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, 1, complaint)
        ):
            raise RuntimeError(str(complaint))
    try:
        return ctypes.string_at(
            library.LLVMPY_GetBufferStart(code), library.LLVMPY_GetBufferSize(code)
        )
    finally:
        library.LLVMPY_DisposeMemoryBuffer(code)


def link(binary: bytes, names: list[str], processor: Processor) -> Any:
    """The result maps `names` to addresses, which are valid while it lives."""
    with without_forks(), _lock:
        library = llvm.JITLibraryBuilder().add_object_img(binary)
        library.add_current_process()  # libm stands in for instructions the processor lacks
        for name in names:
            library.export_symbol(name)
        try:
            return library.link(_linker(processor), f"vicinal{next(_serials)}")
        except RuntimeError as error:  # an unresolved symbol ends here, not in a crash
            raise DeviceError(f"cpu could not link {names[0]}: {error}") from error
