"""MRC, as electron microscopes write it (Cheng et al. 2015), through mrcfile."""

from __future__ import annotations

from pathlib import Path

from vicinal._compiler.ir import U8
from vicinal._io.access import Contents, Gzipped, Selection, raw
from vicinal._io.axes import UNNAMED, lettered
from vicinal._io.extras import library
from vicinal._io.metadata import Metadata

_IMOD = b"IMOD"  # at byte 152. The word after it then says whether bytes are signed.


def read(path: Path, selection: Selection) -> Contents:
    mrcfile = library("mrcfile", "mrc")
    with mrcfile.open(selection.only(path), header_only=True) as file:
        header, sizes = file.header, file.voxel_size
    shape, stored = (
        mrcfile.utils.data_shape_from_header(header),
        mrcfile.utils.data_dtype_from_header(header),
    )
    extra = header.tobytes()[152:160]
    if header.mode == 0 and extra.startswith(_IMOD) and not extra[4] & 1:
        stored = U8
    roles = ("YX" if header.ispg == 0 else "ZYX").rjust(len(shape), UNNAMED)[-len(shape) :]
    # Columns, rows and sections may each run along any axis of the crystal.
    along = [int(header[name]) - 1 for name in ("mapc", "mapr", "maps")]
    along = along if sorted(along) == [0, 1, 2] else [0, 1, 2]
    spacings = {
        role: (float(f"{sizes['xyz'[axis]]:.7g}"), "Å")
        for role, axis in zip("XYZ", along, strict=True)
    }
    metadata = Metadata(lettered(roles)).measured(spacings)
    stored_as = Gzipped if path.suffix.lower() == ".gz" else raw
    return Contents(stored_as(path, header.nbytes + int(header.nsymbt), shape, stored), metadata)
