"""How OpenCL C and CUDA C++ spell the few things in which they differ."""

from __future__ import annotations

from vicinal._compiler.ir import Space
from vicinal._records import frozen


@frozen
class Dialect:
    prelude: str
    float64_prelude: str
    wide_atomics_prelude: str
    float_atomics_prelude: str
    signature: str
    types: dict[str, str]
    suffixes: dict[str, str]  # of literals; other types get a cast
    pointers: dict[Space, str]
    restrict: str
    vector: str
    local_array: str
    packed: str
    bitcast: str
    byte: str  # of a word
    group: tuple[str, str, str]
    thread: str
    barrier: str
    functions: dict[str, dict[str, str]]  # atomics and the like, by their operands' type


def _by_width(narrow: str, wide: str = "") -> dict[str, str]:
    return {"uint32": narrow, "uint64": wide or narrow}


OPENCL = Dialect(
    prelude="#pragma OPENCL FP_CONTRACT OFF",
    float64_prelude="#pragma OPENCL EXTENSION cl_khr_fp64 : enable",
    wide_atomics_prelude="""\
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable""",
    float_atomics_prelude="""
double add_float(volatile __global ulong *bits, double term) {
    ulong expected, found = *bits;
    do {
        expected = found;
        const double total = as_double(expected);
        found = atom_cmpxchg(bits, expected, as_ulong(total + term));
    } while (found != expected);
    return as_double(found);
}""",
    signature="__kernel __attribute__((reqd_work_group_size({threads}, 1, 1)))\nvoid {name}",
    types={
        "bool": "bool",
        "int8": "char",
        "uint8": "uchar",
        "int16": "short",
        "uint16": "ushort",
        "int32": "int",
        "uint32": "uint",
        "int64": "long",
        "uint64": "ulong",
        "float32": "float",
        "float64": "double",
    },
    suffixes={"int32": "", "uint32": "u", "int64": "L", "uint64": "UL"},
    pointers={
        Space.INPUT: "__global const {} *",
        Space.OUTPUT: "__global {} *",
        Space.LOCAL: "__local {} *",
    },
    restrict="restrict",
    vector="{type}{lanes}",
    local_array="__local {type} {name}[{count}] __attribute__((aligned(32)));",
    packed="({type})({values})",
    bitcast="as_{type}({value})",
    byte="(uint)as_uchar4({word}).s{index}",
    group=("(int)get_group_id(0)", "(int)get_group_id(1)", "(int)get_group_id(2)"),
    thread="(int)get_local_id(0)",
    barrier="barrier(CLK_LOCAL_MEM_FENCE);",
    functions={
        "add": _by_width("atomic_add", "atom_add") | {"float64": "add_float"},
        "min": _by_width("atomic_min", "atom_min"),
        "max": _by_width("atomic_max", "atom_max"),
        "exchange": _by_width("atomic_cmpxchg", "atom_cmpxchg"),
        "pair_min": _by_width("as_uint(min(as_ushort2({}), as_ushort2({})))"),
        "pair_max": _by_width("as_uint(max(as_ushort2({}), as_ushort2({})))"),
        "nearest_byte": {"uint8": "convert_uchar_sat_rte({})"},
        "reciprocal": {"float32": "(1.0f / {})"},
        "count_ones": _by_width("popcount"),
        "trailing_zeros": _by_width("popcount(~{0} & ({0} - 1))"),
    },
)

CUDA = Dialect(
    prelude="""\
typedef signed char schar;
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef long long llong;
typedef unsigned long long ullong;

template <class T> struct alignas(sizeof(T) < 8 ? 4 * sizeof(T) : 16) Pack4 { T x, y, z, w; };

template <class To, class From> __device__ To as(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

__device__ inline uint byte_of(uint word, int index) {
    const uint byte = __byte_perm(word, 0, 0x4440 + index);
    __builtin_assume(byte < 256);
    return byte;
}

__device__ inline uchar nearest_byte(float number) {
    uint byte;
    asm("cvt.rni.sat.u8.f32 %0, %1;" : "=r"(byte) : "f"(number));
    return byte;
}

// One Newton step makes the estimate exact. A division would also branch for subnormals.
__device__ inline float reciprocal_of_count(float count) {
    float estimate;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"(count));
    return fmaf(fmaf(-count, estimate, 1.0f), estimate, estimate);
}""",
    float64_prelude="",
    wide_atomics_prelude="",
    float_atomics_prelude="""
__device__ double add_float(ullong *bits, double term) {
    return atomicAdd((double *)bits, term);
}""",
    signature='extern "C" __global__ __launch_bounds__({threads}, {groups})\nvoid {name}',
    types=OPENCL.types | {"int8": "schar", "int64": "llong", "uint64": "ullong"},
    suffixes=OPENCL.suffixes | {"int64": "LL", "uint64": "ULL"},
    pointers={Space.INPUT: "const {} *", Space.OUTPUT: "{} *", Space.LOCAL: "{} *"},
    restrict="__restrict__",
    vector="Pack{lanes}<{type}>",
    local_array="alignas(32) __shared__ {type} {name}[{count}];",
    packed="{type}{{{values}}}",
    bitcast="as<{type}>({value})",
    byte="byte_of({word}, {index})",
    group=("(int)blockIdx.x", "(int)blockIdx.y", "(int)blockIdx.z"),
    thread="(int)threadIdx.x",
    barrier="__syncthreads();",
    functions={
        "add": _by_width("atomicAdd") | {"float64": "add_float"},
        "min": _by_width("atomicMin"),
        "max": _by_width("atomicMax"),
        "exchange": _by_width("atomicCAS"),
        "pair_min": _by_width("__vminu2({}, {})"),
        "pair_max": _by_width("__vmaxu2({}, {})"),
        "nearest_byte": {"uint8": "nearest_byte({})"},
        "reciprocal": {"float32": "reciprocal_of_count({})"},
        "count_ones": _by_width("__popc", "__popcll"),
        "trailing_zeros": _by_width("(uint)__clz(__brev({0}))", "(ullong)__clzll(__brevll({0}))"),
    },
)

DIALECTS = {"opencl": OPENCL, "cuda": CUDA}
