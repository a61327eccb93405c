"""A call of a filter on an image with missing pixels, which have garbage under them."""

from dataclasses import dataclass, replace

import cases
import draws
import numpy as np
from cases import Case, pixels
from checks import assert_matches, assert_same_bits
from reference import Interval, is_float, limits, missing

import vicinal as vc

WAYS = ["nodata", "mask", "masked array", "lazy", "jit"]
_WEIGHTED = "correlate", "convolve", "separable"
_MAY_IGNORE = "unsharp", "difference_of_gaussians", "rank", "percentile", "median"


@dataclass
class Holes:
    case: Case
    mask: np.ndarray | None  # it broadcasts; None where only the border is left out
    way: str = "mask"
    fill: bool = False
    nodata: float = 0
    mask_layout: str = "plain"

    def __repr__(self):
        shape = self.mask is not None and self.mask.shape
        return f"{self.case}, by {self.way} {shape} {self.mask_layout}, {self.nodata=} {self.fill=}"

    @property
    def valid(self):
        """Where some pixels are said to be missing, a NaN is missing too."""
        image = self.case.image
        return self.stated & (self.mask is None or image == image)

    @property
    def stated(self):
        image = self.case.image
        valid = np.broadcast_to(True if self.mask is None else self.mask, image.shape)
        if self.way != "nodata":
            return valid
        return valid & (
            ~np.isnan(image)
            if self.nodata != self.nodata
            else image != np.array(self.nodata, image.dtype)
        )

    def expected(self):
        case, keywords = self.case, dict(self.case.keywords)
        if case.name not in _WEIGHTED[:2]:
            keywords.pop("channel_axis", None)
        with np.errstate(all="ignore"):
            function = getattr(missing, case.name)
            result, valid = function(case.image, self.valid, self.fill, *case.arguments, **keywords)
        like = getattr(result, "low", result)
        return result[case.roi], np.broadcast_to(valid, like.shape)[case.roi]

    def blank(self, dtype):
        source = self.case.image.dtype
        if self.way != "nodata" or (is_float(dtype) and not is_float(source)):
            return np.nan if is_float(dtype) else 0
        if is_float(dtype):
            with np.errstate(over="ignore"):
                overflows = np.isinf(np.array(self.nodata, dtype)) and not np.isinf(self.nodata)
            return np.nan if overflows else self.nodata
        fits = limits(dtype)[0] <= self.nodata <= limits(dtype)[1] and not self.nodata % 1
        return int(self.nodata) if fits and (dtype.kind != "b" or source.kind == "b") else 0

    def run(self, device, seed, like):
        """The result, and its validity if that way of calling tells it."""
        case, rng = self.case, np.random.default_rng(seed)
        garbage = pixels(rng, case.image.shape, case.image.dtype, specials=True)
        if is_float(garbage.dtype):
            garbage[rng.random(garbage.shape) < 0.3] = np.nan
        garbage = np.array(self.nodata, garbage.dtype) if self.way == "nodata" else garbage
        case = replace(case, image=np.where(self.stated, case.image, garbage))
        keywords = case.keywords | {"fill": self.fill}
        if self.mask is None:
            return replace(case, keywords=keywords).run(device, like), None
        _, mask, _ = case._place(self.mask, self.mask_layout, device, "end")
        if self.way in ("nodata", "mask"):
            own = {"nodata": self.nodata} if self.way == "nodata" else {"mask": mask}
            return replace(case, keywords=keywords | own).run(device, like), None

        def call(image, **more):
            return getattr(vc, case.name)(
                image, *case.arguments, **keywords, **more, roi=case.roi, device=device
            )

        if self.way == "masked array":
            result = call(np.ma.array(case.image, mask=~self.stated))
            return result.data, ~np.ma.getmaskarray(result)
        _, image, _ = case._place(case.image, case.layout, device, "end")
        if self.way == "jit":
            return np.asarray(vc.jit(lambda x, m: call(x, mask=m))(image, mask)), None
        result = call(vc.lazy(image, mask=mask))
        return map(np.asarray, vc.compute(result, result.valid, memory="4MB" if seed % 2 else None))

    def compare(self, device, expected, valid):
        """The result, having checked it and its validity against the reference's."""
        ends = expected if isinstance(expected, Interval) else [expected]
        ends = [np.where(valid, end, np.array(self.blank(end.dtype), end.dtype)) for end in ends]
        result, found = self.run(device, 1, ends[0])
        assert_matches(result, Interval(*ends) if len(ends) > 1 else ends[0])
        if found is not None:
            assert_same_bits(found, valid)
        return result

    def check(self, device):
        """Against the reference, and bit for bit against the CPU with other garbage."""
        print(self)
        result = self.compare(device, *self.expected())
        case = replace(self.case, layout="plain", out_layout=None, on_device=False)
        if case.name == "integral" and is_float(case.image.dtype):
            return
        assert_same_bits(result, next(iter(replace(self, case=case).run("cpu", 2, result))))
        has_nan = (case.image != case.image).any()
        if (
            case.keywords.get("mode") != "ignore" and not has_nan
        ):  # a full window has the plain filter's bits
            whole = replace(self, case=case, mask=np.ones(case.image.shape, bool), way="mask")
            has_value = whole.expected()[1] if case.name in _WEIGHTED else ...
            assert_same_bits(whole.run("cpu", 2, result)[0][has_value], case.call("cpu")[has_value])


def draw_mask(rng, image):
    shape = [n if rng.random() < 0.85 else 1 for n in image.shape]
    mask = rng.random(shape) < rng.choice([0.9, 0.9, 0.5, 0.05])
    mask[tuple(slice(rng.integers(n + 1)) for n in shape)] &= rng.random() < 0.7  # a coast
    return mask


def draw(seed):
    """A call that `draws` gives, with holes. Most weights lose their signs."""
    rng, case = np.random.default_rng([seed, 2]), draws.draw(seed)
    image, keywords = case.image, case.keywords
    is_smoothing = case.name == "gaussian" and "order" not in keywords
    if case.name in _WEIGHTED and (is_smoothing := rng.random() < 0.75):
        (weights,) = case.arguments
        case.arguments = [[*map(abs, weights)] if case.name == "separable" else abs(weights)]
    if (is_smoothing or case.name in _MAY_IGNORE) and rng.random() < 0.3:
        keywords["mode"] = "ignore"
        if rng.random() < 0.4:
            return Holes(case, None)
    mask = draw_mask(rng, image)
    options = (
        [np.nan, -9999.0, 0.0, -np.inf] if is_float(image.dtype) else [0, *limits(image.dtype)]
    )
    nodata = np.array(options[rng.integers(len(options))], image.dtype).item()
    way = str(rng.choice(WAYS, p=[0.35, 0.35, 0.1, 0.1, 0.1]))
    if way == "nodata" and np.array_equal(nodata, keywords.get("cval", 0), equal_nan=True):
        keywords.update({"cval": 0} if "cval" in keywords else {})  # else it is refused
    layout = str(rng.choice(cases.LAYOUTS)) if rng.random() < 0.4 else "plain"
    return Holes(case, mask, way, rng.random() < 0.4, nodata, layout)
