"""Times resizes, warps and projections beside their peers."""

import functools
from functools import partial

import numpy as np
from contests import Contest, close_inside, into_output, main, module

import vicinal as vc

_TURN = np.radians(17)


def _image(dtype, ndim=2, channels=(), shrink=1):
    """Smooth, so that interpolations agree. With its result, it has about 10 million pixels."""

    @functools.cache
    def inputs(is_gpu):
        side = int({2: (3200, 8192), 3: (170, 512)}[ndim][is_gpu] / shrink)
        lines = np.indices((side,) * ndim + channels, np.float32, sparse=True)
        waves = sum(np.sin(each / (7 + axis)) for axis, each in enumerate(lines))
        return [((waves + 4) * 31).astype(dtype)]

    return inputs


def _as_batch(tensor, ndim):
    return tensor.movedim(-1, 0)[None] if tensor.ndim > ndim else tensor[None, None]


def _resize(title, inputs, scale, how, ndim=2, *, by):
    def sides(x):
        return tuple(round(n * scale) for n in x.shape[:ndim])

    def opencv(x):
        code = {"linear": 1, "cubic": 2, "area": 3}[how]
        resize = partial(module("cv2").resize, x, sides(x)[::-1], interpolation=code)
        return partial(resize, resize())

    def pytorch(x):
        mode = {"linear": "bilinear" if ndim == 2 else "trilinear", "cubic": "bicubic"}.get(
            how, how
        )
        own = {"mode": mode, "antialias": scale < 1 and how != "area"}
        batch, interpolate = _as_batch(x, ndim), module("torch").nn.functional.interpolate
        if x.is_cuda and not x.is_floating_point():
            return lambda: interpolate(batch.float(), sides(x), **own)[0].movedim(0, -1).byte()
        return lambda: interpolate(batch, sides(x), **own)[0].movedim(0, -1)

    def pillow(x):
        code = {"linear": 2, "cubic": 3, "area": 4}[how]
        return partial(module("PIL.Image").fromarray(x).resize, sides(x)[::-1], code)

    def cykooz(x):
        cy, target = module("cykooz_resizer"), np.empty(sides(x) + x.shape[2:], x.dtype)
        kind = cy.PixelType.U8x3 if x.ndim == 3 else cy.PixelType.F32
        images = [cy.ImageData(*e.shape[1::-1], kind, e.tobytes()) for e in (x, target)]
        name = {"linear": "bilinear", "cubic": "catmull_rom", "area": "box"}[how]
        options = cy.ResizeOptions(cy.ResizeAlg.convolution(getattr(cy.FilterType, name)))
        options.thread_pool, resizer = cy.ResizerThreadPool(), cy.Resizer()
        resizer.resize(*images, options)
        result = np.frombuffer(images[1].get_buffer(), x.dtype)
        return lambda: resizer.resize(*images, options) or result

    def libvips(x):
        image = module("pyvips").Image.new_from_array(x)
        module("pyvips").cache_set_max(0)
        return lambda: image.resize(sides(x)[0] / len(x), kernel=how).numpy()

    def cupy(x):
        own = {"order": 1 if how == "linear" else 3, "mode": "reflect", "grid_mode": True}
        zoom = partial(module("cupyx.scipy.ndimage").zoom, x, scale, **own)
        return partial(zoom, zoom())

    def diplib(x):
        dip, method = module("diplib"), {"cubic": "3-cubic", "spline": "bspline"}.get(how, how)
        return partial(dip.Resampling, dip.Image(x, None), [scale], [0.5 - 0.5 / scale], method)

    every = {"OpenCV": opencv, "PyTorch": pytorch, "Pillow": pillow, "cykooz": cykooz}
    every |= {"libvips": libvips, "CuPy": cupy, "DIPlib": diplib}
    return Contest(
        title,
        inputs,
        lambda x: into_output(vc.resize, x, sides(x), interpolation=how),
        {name: every[name] for name in by.split()},
        close_inside(0.01),
    )


def _affine(title, inputs, how, ndim=2, *, by):
    def matrix(x):
        turn = np.eye(ndim)
        for first in range(ndim - 1):
            plane = np.eye(ndim)
            plane[first : first + 2, first : first + 2] = np.cos(_TURN) * np.eye(2) + np.sin(
                _TURN
            ) * np.array([[0, 1], [-1, 0]])
            turn = turn @ plane
        centre = np.subtract(x.shape[:ndim], 1) / 2
        return np.column_stack([turn, centre - turn @ centre])

    def opencv(x):
        flags, cells = 16 + (1 if how == "linear" else 2), matrix(x)[::-1, [1, 0, 2]]
        return partial(module("cv2").warpAffine, x, cells, x.shape[1::-1], x.copy(), flags)

    def pytorch(x):
        torch, cells, batch = module("torch"), matrix(x), _as_batch(x, ndim).float()
        theta = torch.tensor(np.column_stack([cells[::-1, -2::-1], np.zeros(ndim)]))
        grid = torch.affine_grid_generator(theta[None].to(batch), batch.shape, False)  # made ahead
        own = {"mode": f"bi{how}", "align_corners": False}
        return lambda: torch.nn.functional.grid_sample(batch, grid, **own)[0].movedim(0, -1)

    def cupy(x):
        own = {"output": x.copy(), "order": 1 if how == "linear" else 3, "mode": "grid-constant"}
        cells = module("cupy").asarray(matrix(x))
        return partial(module("cupyx.scipy.ndimage").affine_transform, x, cells, **own)

    def bioimage(x):
        transform = module("bioimage_cpp").transformation.affine_transform
        return partial(transform, x, matrix(x), order=1 if how == "linear" else 3, out=x.copy())

    every = {"OpenCV": opencv, "PyTorch": pytorch, "CuPy": cupy, "bioimage-cpp": bioimage}
    return Contest(
        title,
        inputs,
        lambda x: into_output(vc.affine, x, matrix(x).tolist(), interpolation=how),
        {name: every[name] for name in by.split()},
        close_inside(0.01),
    )


def _projection(name):
    def ours(x):
        return into_output(vc.jit(lambda stack: getattr(stack, name)(0)), x)

    peers = {
        "NumPy": lambda x: partial(getattr(np, name), x, 0),
        "CuPy": lambda x: partial(getattr(module("cupy"), name), x, 0),
        "PyTorch": lambda x: lambda: x.amax(0) if name == "max" else x.median(0).values,
    }
    return Contest(f"projection: {name}", _image("f4", 3), ours, peers, close_inside(0.01))


def _augmentation():
    """The two draw other numbers, so only the spread of their results can be compared."""

    def ours(x):
        torch, modules = module("torch"), module("vicinal.torch")
        move, blur = modules.RandomAffine(30, 0.1, (0.8, 1.2)), modules.RandomGaussianBlur(radius=4)
        images = torch.from_dlpack(x)
        return lambda: blur(move(images)).sub_(0.5).mul_(4)

    def kornia(x):
        modules = module("kornia.augmentation")
        steps = module("torch").nn.Sequential(
            modules.RandomAffine(30, (0.1, 0.1), (0.8, 1.2), p=1),
            modules.RandomGaussianBlur(9, (0.1, 2), p=1),
            modules.Normalize(0.5, 0.25),
        )
        return partial(steps, x)

    return Contest(
        "a random affine, blur and normalisation of 64×3×224×224",
        lambda is_gpu: [np.random.default_rng(0).random((64, 3, 224, 224), np.float32)],
        ours,
        {"Kornia": kornia},
        lambda ours, theirs: abs(ours.std() / theirs.std() - 1) < 0.2,
    )


_PHOTO, _PLANE, _VOLUME = _image("u1", 2, (3,)), _image("f4"), _image("f4", 3)
CONTESTS = [
    _resize(
        "shrink RGB bytes by 2.7", _PHOTO, 1 / 2.7, "linear", by="PyTorch Pillow cykooz libvips"
    ),
    _resize("shrink by 2.7", _PLANE, 1 / 2.7, "linear", by="PyTorch Pillow cykooz libvips"),
    _resize("shrink by area", _PLANE, 1 / 2.7, "area", by="OpenCV PyTorch Pillow cykooz"),
    _resize(
        "enlarge, cubic", _image("f4", shrink=2), 2, "cubic", by="OpenCV PyTorch cykooz DIPlib"
    ),
    _affine("affine, linear", _PLANE, "linear", by="OpenCV PyTorch CuPy bioimage-cpp"),
    _affine("affine, cubic", _PLANE, "cubic", by="OpenCV PyTorch CuPy bioimage-cpp"),
    _affine("affine, RGB bytes", _PHOTO, "linear", by="OpenCV PyTorch"),
    _resize(
        "enlarge a volume, linear",
        _image("f4", 3, shrink=2),
        2,
        "linear",
        3,
        by="PyTorch CuPy DIPlib",
    ),
    _resize(
        "enlarge a volume, spline", _image("f4", 3, shrink=2), 2, "spline", 3, by="CuPy DIPlib"
    ),
    _affine("affine of a volume", _VOLUME, "linear", 3, by="PyTorch CuPy bioimage-cpp"),
    _projection("max"),
    _projection("median"),
    _augmentation(),
]

if __name__ == "__main__":
    main(CONTESTS, __doc__)
