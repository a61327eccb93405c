"""Compares the results of seeded calls, bit for bit, with those of the last release.

    python tests/support/release.py [COUNT]

The release comes from git's history, and each version runs in a process of its own.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

RELEASE = "840a2a1"

_NEW = {"local_mean"}
_ROOT = Path(__file__).parents[2]


def _calls(count):
    """Each has a title, and a function that makes it."""
    import chains
    import draws
    import numpy as np
    import opencv_draws
    import scipy_draws

    import vicinal as vc
    from vicinal import ndimage, opencv

    def chain(seed):
        image, steps, _ = chains.draw(seed)
        return steps(vc.lazy(image)).compute("cpu")

    def drop_in(module, name, image, keywords):
        return repeatable(name, getattr(module, name)(exactly_summable(name, image), **keywords))

    def exactly_summable(name, image):
        """Boxes and integrals now add floats in another order."""
        is_sum = name.startswith(("integral", "box_"))
        return image.round() if is_sum and image.dtype.kind == "f" else image

    def repeatable(name, result):
        """In the release, the sign of an integral's NaN follows the address of the result."""
        if not name.startswith("integral"):
            return result
        tables = tuple(map(np.array, result if isinstance(result, tuple) else [result]))
        for table in tables:
            table[table != table] = abs(table[table != table])
        return tables

    def call(case):
        summable = replace(case, image=exactly_summable(case.name, case.image))
        return repeatable(case.name, summable.call("cpu"))

    for seed in range(count):
        case = draws.draw(seed)
        if case.name not in _NEW and not np.any(case.keywords.get("order")):  # see the changelog
            yield f"draws {seed}", lambda case=case: call(case)
    for seed in range(count // 2):
        yield f"scipy_draws {seed}", lambda seed=seed: drop_in(ndimage, *scipy_draws.draw(seed))
        yield f"opencv_draws {seed}", lambda seed=seed: drop_in(opencv, *opencv_draws.draw(seed))
    for seed in range(count // 8):
        yield f"chains {seed}", lambda seed=seed: chain(seed)


def _digest(call):
    import numpy as np

    try:
        results = call()
    except (ValueError, TypeError, RuntimeError) as error:
        return type(error).__name__
    arrays = [*map(np.asarray, results if isinstance(results, tuple) else [results])]
    forms = [
        (array.shape, array.dtype.name, np.argsort(array.strides).tolist()) for array in arrays
    ]
    return f"{forms} {hashlib.sha256(b''.join(array.tobytes() for array in arrays)).hexdigest()}"


def _record(source, count):
    command = [sys.executable, __file__, str(count), "--print"]
    environment = os.environ | {"PYTHONPATH": str(source)}
    location, *lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert Path(location).is_relative_to(source)
    return lines


def main(count):
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=_ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        before, now = pool.map(_record, [Path(folder, "src"), _ROOT / "src"], [count] * 2)
    changed = [f"- {old}\n+ {new}" for old, new in zip(before, now, strict=True) if old != new]
    print(*changed, f"{len(changed)} of {len(now)} results differ from {RELEASE}'s.", sep="\n")
    return bool(changed)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 240
    if "--print" not in sys.argv:
        sys.exit(main(count))
    import vicinal

    print(vicinal.__file__)
    warnings.simplefilter("ignore")
    for title, call in _calls(count):
        print(title, _digest(call))
