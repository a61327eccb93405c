"""A device that notes its launches, and compiles and runs nothing."""

from vicinal._devices import Address, Limits
from vicinal._devices.cpu import Cpu

GPU = Limits(132, 1 << 34, group_threads=1024, local_bytes=48 << 10)


class Recorder(Cpu):
    """With a GPU's limits it gets a GPU's plans. Its `log` has all that a kernel would be given."""

    def __init__(self, limits=None):
        super().__init__()
        self.log = []
        if limits:
            self.limits, self.language, self.is_host = limits, "cuda", False

    def precompile(self, source, name):
        pass

    def compile(self, source, name, threads):
        return name, hash(source)

    def constant(self, content):
        return Address(0, content)

    def workspaces(self, sizes):
        return [Address(0, (index, size)) for index, size in enumerate(sizes)]

    def recycle(self, workspace):
        pass

    def write(self, memory, offset, array):
        self.log.append(("write", [_content(memory, None)], b"", array.shape))

    def read(self, memory, offset, array):
        self.log.append(("read", [_content(memory, None)], b"", array.shape))

    def bind(self, kernel, places, parameters, grid, scratch):
        def launch(queue, memories, arrays):
            buffers = [_content(memories[place], place) for place in places]
            self.log.append((kernel, buffers, parameters, tuple(grid), scratch))

        return launch


def _content(memory, place):
    """A table's bytes, a workspace's number and size, or else which array of the call it is."""
    owner = getattr(memory, "owner", None)
    return owner if isinstance(owner, bytes | tuple) else place
