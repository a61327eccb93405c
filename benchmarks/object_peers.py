"""The libraries that find objects, each by its fastest route. A row is a method giving a call."""

import ctypes
import functools
import importlib
import os

import libraries
import npp
import numpy as np
from libraries import Library

import vicinal as vc

LEAST_SIZE = 50
_TAXICAB = 1  # nppiNormL1
_CORES = len(os.sched_getaffinity(0))


def _cross(ndim):
    return np.abs(np.indices((3,) * ndim) - 1).sum(axis=0) <= 1


class Vicinal(Library):
    def __init__(self, device):
        self.name, self._device = f"Vicinal {device}", device
        if device != "cpu":
            vc.to_device(0, device)  # before a peer loads another OpenCL library
            self.queue = 50
            self.put = lambda array: vc.to_device(array, device)
            self.wait = lambda result: self._last.synchronize()

    def _into(self, dtype, function, *arguments, **keywords):
        self._last = out = self.put(np.zeros(arguments[0].shape, dtype))
        return functools.partial(function, *arguments, **keywords, out=out, device=self._device)

    def label(self, mask):
        return self._into(np.int32, vc.label, mask)

    def distance(self, mask):
        return self._into(np.float32, vc.distance_transform, mask)

    def fill_holes(self, mask):
        return self._into(bool, vc.fill_holes, mask)

    def remove_small(self, mask):
        return self._into(bool, vc.remove_small_objects, mask, LEAST_SIZE)

    def measure(self, labels):
        self._last = labels
        return lambda: vc.measure(labels, device=self._device)["area"]

    def otsu(self, image):
        self._last = image
        return lambda: vc.threshold_otsu(image, device=self._device)

    def reconstruct(self, seed, limit):
        return self._into(np.uint8, vc.reconstruct, seed, limit)

    def watershed(self, image, markers, mask):
        return self._into(np.int32, vc.watershed, image, markers, mask=mask)


class SciPy(Library):
    name = "SciPy"

    def __init__(self):
        self.ndimage = importlib.import_module("scipy.ndimage")

    def label(self, mask):
        out = self.put(np.zeros(mask.shape, np.int32))
        return lambda: (self.ndimage.label(mask, output=out), out)[1]

    def distance(self, mask):
        return lambda: self.ndimage.distance_transform_edt(mask)

    def fill_holes(self, mask):
        return lambda: self.ndimage.binary_fill_holes(mask)


class ScikitImage(Library):
    name, package = "scikit-image", "skimage"

    def __init__(self):
        for name in ("filters", "measure", "morphology", "segmentation"):
            setattr(self, f"_{name}", importlib.import_module(f"{self.package}.{name}"))

    def label(self, mask):
        return lambda: self._measure.label(mask, connectivity=1)

    def remove_small(self, mask):
        return lambda: self._morphology.remove_small_objects(mask, max_size=LEAST_SIZE - 1)

    def measure(self, labels):
        names = "label", "area", "bbox", "centroid"
        return lambda: self._measure.regionprops_table(labels, properties=names)["area"]

    def otsu(self, image):
        return lambda: self._filters.threshold_otsu(image)

    def reconstruct(self, seed, limit):
        cross = self.put(_cross(seed.ndim))
        return lambda: self._morphology.reconstruction(seed, limit, footprint=cross)

    def watershed(self, image, markers, mask):
        return lambda: self._segmentation.watershed(image, markers, mask=mask)


class OpenCv(Library):
    name = "OpenCV"

    def __init__(self):
        self.cv = importlib.import_module("cv2")

    def label(self, mask):
        out, image = np.zeros(mask.shape, np.int32), mask.view(np.uint8)
        return mask.ndim == 2 and (lambda: self.cv.connectedComponents(image, out, 4)[1])

    def distance(self, mask):
        out, how = np.zeros(mask.shape, np.float32), (self.cv.DIST_L2, self.cv.DIST_MASK_PRECISE)
        return mask.ndim == 2 and (lambda: self.cv.distanceTransform(mask.view("u1"), *how, out))

    def fill_holes(self, mask):
        """The usual recipe floods the background from a frame around the image."""

        def fill():
            framed = self.cv.copyMakeBorder(mask.view("u1"), 1, 1, 1, 1, self.cv.BORDER_CONSTANT)
            self.cv.floodFill(framed, None, (0, 0), 2)
            return framed[1:-1, 1:-1] != 2

        return mask.ndim == 2 and fill

    def otsu(self, image):
        rows = image.reshape(-1, image.shape[-1])
        out, how = np.zeros_like(rows), self.cv.THRESH_OTSU | self.cv.THRESH_DRYRUN
        return lambda: self.cv.threshold(rows, 0, 255, how, out)[0]


class Diplib(Library):
    name = "DIPlib"

    def __init__(self):
        self.dip = importlib.import_module("diplib")

    def _image(self, array):
        return self.dip.Image(array, None)

    def label(self, mask):
        return functools.partial(self.dip.Label, self._image(mask), 1)

    def distance(self, mask):
        return functools.partial(self.dip.EuclideanDistanceTransform, self._image(mask), "object")

    def fill_holes(self, mask):
        return functools.partial(self.dip.FillHoles, self._image(mask), 1)

    def remove_small(self, mask):
        return functools.partial(self.dip.BinaryAreaOpening, self._image(mask), LEAST_SIZE, 1)

    def reconstruct(self, seed, limit):
        return functools.partial(
            self.dip.MorphologicalReconstruction, *map(self._image, (seed, limit)), 1
        )

    def watershed(self, image, markers, mask):
        images = map(self._image, (image, markers.view(np.uint32), mask))
        return functools.partial(self.dip.SeededWatershed, *images, 1, -1, 0, {"labels", "no gaps"})


class Seung(Library):
    name = "cc3d, edt, fill_voids"

    def __init__(self):
        self.cc3d, self.edt, self.voids = map(
            importlib.import_module, ("cc3d", "edt", "fill_voids")
        )

    def label(self, mask):
        return lambda: self.cc3d.connected_components(mask, connectivity=2 * mask.ndim)

    def distance(self, mask):
        return lambda: self.edt.edt(mask, parallel=_CORES)

    def fill_holes(self, mask):
        return lambda: self.voids.fill(mask)

    def remove_small(self, mask):
        return lambda: self.cc3d.dust(mask, LEAST_SIZE, connectivity=2 * mask.ndim)

    def measure(self, labels):
        unsigned = labels.view(np.uint32)
        return lambda: self.cc3d.statistics(unsigned, no_slice_conversion=True)["voxel_counts"][1:]


class BioimageCpp(Library):
    name = "bioimage-cpp"

    def __init__(self):
        self._segmentation = importlib.import_module("bioimage_cpp.segmentation")
        self._distance = importlib.import_module("bioimage_cpp.distance")

    def label(self, mask):
        return lambda: self._segmentation.label(mask, connectivity=1)

    def distance(self, mask):
        return lambda: self._distance.distance_transform(mask, number_of_threads=_CORES)

    def watershed(self, image, markers, mask):
        return lambda: self._segmentation.watershed(image, markers, mask=mask)


class _OnCuda(Library):
    queue = 50

    def put(self, array):
        return self.cupy.asarray(array)

    def get(self, array):
        return self.cupy.asnumpy(array)

    def wait(self, result):
        self.cupy.cuda.Device().synchronize()

    @property
    def cupy(self):
        return importlib.import_module("cupy")


class CuPy(_OnCuda, SciPy):
    name = "CuPy"

    def __init__(self):
        self.ndimage = importlib.import_module("cupyx.scipy.ndimage")

    def distance(self, mask):
        return lambda: self.ndimage.distance_transform_edt(mask, float64_distances=False)


class CuCim(_OnCuda, ScikitImage):
    name, package = "cuCIM", "cucim.skimage"
    reconstruct = watershed = None  # it has no watershed, and reconstructs on the host


class Npp(npp.Npp):
    """It labels the background too, which is taken out only when its result is checked."""

    def _buffer(self, name, size):
        nbytes = ctypes.c_size_t(0)
        self._function(name)(size, ctypes.byref(nbytes))
        return self.cupy.empty(nbytes.value, np.uint8)

    def label(self, mask):
        if mask.ndim != 2:
            return None
        size = npp.Pair(*mask.shape[::-1])
        out = self.cupy.empty(mask.shape, np.uint32)
        count = ctypes.c_int()
        first = self._buffer("nppiLabelMarkersUFGetBufferSize_32u_C1R", size)
        second = self._buffer("nppiCompressMarkerLabelsGetBufferSize_32u_C1R", mask.size)
        target = out, out.strides[0], size
        join = self._bound(
            self._function("nppiLabelMarkersUF_8u32u_C1R_Ctx"),
            out,
            mask,
            mask.strides[0],
            *target,
            _TAXICAB,
            first,
        )
        number = self._bound(
            self._function("nppiCompressMarkerLabelsUF_32u_C1IR_Ctx"),
            out,
            *target,
            mask.size,
            ctypes.pointer(count),
            second,
        )
        self.get = lambda labels: ((labels + 1) * mask).get()
        return lambda: (join(), number())[1]

    def distance(self, mask):
        if mask.ndim != 2:
            return None
        size, out = npp.Pair(*mask.shape[::-1]), self.cupy.empty(mask.shape, np.float32)
        room, unwanted = self._buffer("nppiDistanceTransformPBAGetBufferSize", size), [None, 0] * 3
        self.get = self.cupy.asnumpy
        function = self._function("nppiDistanceTransformPBA_8u32f_C1R_Ctx")
        return self._bound(
            function, out, mask, mask.strides[0], 0, 0, *unwanted, out, out.strides[0], size, room
        )


class Clesperanto(libraries.Clesperanto):
    def __init__(self):
        super().__init__()
        self.put = lambda array: self.cle.push(libraries.as_numbers(array))

    def label(self, mask):
        return lambda: self.cle.connected_component_labeling(mask, None, "sphere")


def peers(is_gpu):
    for make in (
        (CuPy, CuCim, Npp, Clesperanto)
        if is_gpu
        else (OpenCv, Diplib, Seung, BioimageCpp, SciPy, ScikitImage)
    ):
        try:
            yield make()
        except ImportError as error:
            print(f"{make.name} is left out: {error}")
