"""Turns LLVM IR into machine code in this process."""

from __future__ import annotations

import functools
import itertools
import platform
import sys
import threading
from dataclasses import dataclass
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from vicinal._devices.base import DeviceError
from vicinal._devices.forks import without_forks

_OPTIONS = {"opt": 2, "reloc": "pic", "jit": True}

_lock = threading.Lock()  # a target machine serves one compile at a time
_serials = itertools.count()


@dataclass(frozen=True)
class Processor:
    """An instruction set, by LLVM's names for it."""

    name: str
    features: frozenset[str]

    @classmethod
    @without_forks()  # llvmlite has a lock of its own
    def host(cls) -> Processor:
        try:
            features = llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot list them on every system; the name implies them
            features = ""
        return cls(llvm.get_host_cpu_name(), frozenset(filter(None, features.split(","))))

    @property
    @without_forks()
    def toolchain(self) -> str:
        versions = llvmlite.__version__, llvm.llvm_version_info, llvm.get_process_triple()
        return f"{versions} {self.name} {sorted(self.features)} {_OPTIONS}"

    @property
    def vector_bytes(self) -> int:
        return 64 if "+avx512bw" in self.features else 32 if "+avx2" in self.features else 16

    @property
    def vector_registers(self) -> int:
        return 32 if {"+avx512bw", "+neon"} & self.features else 16


@functools.cache
def _backend(processor: Processor) -> tuple[Any, Any]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=processor.name, features=",".join(sorted(processor.features)), **_OPTIONS
    )
    engine = llvm.create_lljit_compiler(
        machine, use_jit_link=_needs_jit_link(), suppress_errors=True
    )
    return machine, engine


def _needs_jit_link() -> bool:
    """On AArch64 the older linker may put constants out of their code's reach, and then aborts.

    Windows has only that one.
    """
    return platform.machine().lower() in ("aarch64", "arm64") and sys.platform != "win32"


def translate(source: str, name: str, processor: Processor) -> bytes:
    with without_forks(), _lock:
        try:
            # A context keeps every constant that it has seen, so each module has its own.
            with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
                module.verify()
                return bytes(_backend(processor)[0].emit_object(module))
        except RuntimeError as error:
            raise DeviceError(f"cpu could not compile {name}: {error}") from error


def link(binary: bytes, names: list[str], processor: Processor) -> Any:
    """The result maps `names` to addresses, which are valid while it lives."""
    with without_forks(), _lock:
        library = llvm.JITLibraryBuilder().add_object_img(binary)
        library.add_current_process()  # libm stands in for instructions the processor lacks
        for name in names:
            library.export_symbol(name)
        try:
            return library.link(_backend(processor)[1], f"vicinal{next(_serials)}")
        except RuntimeError as error:  # an unresolved symbol ends here, not in a crash
            raise DeviceError(f"cpu could not link {names[0]}: {error}") from error
