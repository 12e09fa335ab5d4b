"""Every form of every instruction that the conformance suite tries."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any

from . import catalog_extended
from .case import Bound, Case

Cases = Iterator[Case]

BITS = ("b16", "b32", "b64")
WORDS = ("u32", "s32")
WIDE_INTEGERS = (*WORDS, "u64", "s64")
INTEGERS = ("u16", "s16", *WIDE_INTEGERS)
HALVES = ("f16", "f16x2", "bf16", "bf16x2")
FLOATS = ("f32", "f64")
ROUNDINGS = (".rn", ".rz", ".rm", ".rp")
FTZ = ("", ".ftz")
SAT = ("", ".sat")


def plain(mnemonic: str, result: str, *sources: str, **options: Any) -> Case:
    code = f"{mnemonic} d, {', '.join('abce'[: len(sources)])}"
    return Case(code, (result,), sources, mnemonic.split(".")[0], **options)


def uniform(mnemonic: str, kind: str, count: int, **options: Any) -> Case:
    return plain(f"{mnemonic}.{kind}", kind, *[kind] * count, **options)


def snippet(opcode: str, code: str, results: str, sources: str, **options: Any) -> Case:
    return Case(code, tuple(results.split()), tuple(sources.split()), opcode, **options)


def spellings(*parts: str | tuple[str, ...]) -> list[str]:
    """Every way to join one choice from each part."""
    return ["".join(p) for p in product(*((p,) if isinstance(p, str) else p for p in parts))]


def integer_cases() -> Cases:
    for kind in INTEGERS:
        for name in ("add", "sub", "mul.lo", "mul.hi", "div", "rem", "min", "max"):
            yield uniform(name, kind, 2)
        yield from (uniform(name, kind, 3) for name in ("mad.lo", "mad.hi", "sad"))
        if kind[0] == "s":
            yield from (uniform(name, kind, 1) for name in ("abs", "neg"))
        if kind[1:] != "64":
            wide = f"{kind[0]}{2 * int(kind[1:])}"
            yield plain(f"mul.wide.{kind}", wide, kind, kind)
            yield plain(f"mad.wide.{kind}", wide, kind, kind, wide)
    yield from (uniform(name, "s32", 2) for name in ("add.sat", "sub.sat", "min.relu", "max.relu"))
    yield from (uniform(name, "s32", 3) for name in ("mad.hi.sat", "mad24.hi.sat"))
    for name, kind in product(("add", "min", "max"), ("u16x2", "s16x2")):
        yield uniform(name, kind, 2)
    yield from (uniform(name, "s16x2", 2) for name in ("min.relu", "max.relu"))
    for half, kind in product(("lo", "hi"), WORDS):
        yield uniform(f"mul24.{half}", kind, 2)
        yield uniform(f"mad24.{half}", kind, 3)
    for name, first, second in product(("dp4a", "dp2a.lo", "dp2a.hi"), WORDS, WORDS):
        yield uniform(f"{name}.{first}", second, 3)
    for kind in WIDE_INTEGERS:
        three = f"{kind} {kind} {kind}"
        for name in ("add", "sub"):
            code = f"{name}.cc.{kind} d, a, b; {name}c.cc.{kind} q, c, b; {name}c.{kind} d, d, 0"
            yield snippet(f"{name}c", code, f"{kind} {kind}", three)
        code = f"mad.lo.cc.{kind} d, a, b, c; madc.hi.cc.{kind} q, a, b, c"
        yield snippet("madc", f"{code}; madc.lo.{kind} d, d, 1, 0", f"{kind} {kind}", three)


def bit_cases() -> Cases:
    for kind in (*BITS, "pred"):
        yield from (uniform(name, kind, 2) for name in ("and", "or", "xor"))
        yield from (uniform(name, kind, 1) for name in ("not", "mov"))
    yield from (uniform("cnot", kind, 1) for kind in BITS)
    yield from (plain(f"shl.{kind}", kind, kind, "shift") for kind in BITS)
    yield from (plain(f"shr.{kind}", kind, kind, "shift") for kind in BITS + INTEGERS)
    for mode in ("clamp", "wrap"):
        yield from (plain(f"shf.{way}.{mode}.b32", "b32", "b32", "b32", "shift") for way in "lr")
        yield plain(f"bmsk.{mode}.b32", "b32", "shift", "shift")
        yield from (plain(f"szext.{mode}.{kind}", kind, kind, "shift") for kind in WORDS)
    for kind in WIDE_INTEGERS:
        yield plain(f"bfe.{kind}", kind, kind, "shift", "shift")
        yield from (plain(f"bfind{mode}.{kind}", "u32", kind) for mode in ("", ".shiftamt"))
    for kind in ("b32", "b64"):
        yield plain(f"bfi.{kind}", kind, kind, kind, "shift", "shift")
        yield uniform("brev", kind, 1)
        yield from (plain(f"{name}.{kind}", "u32", kind) for name in ("clz", "popc"))
    yield snippet("fns", "sub.s32 c, c, 16; fns.b32 d, a, b, c", "b32", "b32 lane lane")
    for mode in ("", ".f4e", ".b4e", ".rc8", ".ecl", ".ecr", ".rc16"):
        yield plain(f"prmt.b32{mode}", "b32", "b32", "b32", "b32")
    for table in ("0x1E", "0x96", "(0xF0 & 0xCC) | ~0xAA & 0xFF"):
        yield snippet("lop3", f"lop3.b32 d, a, b, c, {table}", "b32", "b32 b32 b32")


def float_cases() -> Cases:
    for kind in FLOATS:
        ftz, sat = (FTZ, SAT) if kind == "f32" else ("", "")
        for name in spellings(("add", "sub", "mul"), ("", *ROUNDINGS), ftz, sat):
            yield uniform(name, kind, 2)
        for name in spellings(("fma", "mad"), ROUNDINGS, ftz, sat):
            yield uniform(name, kind, 3)
        yield from (uniform(name, kind, 2) for name in spellings("div", ROUNDINGS, ftz))
        yield from (uniform(name, kind, 1) for name in spellings(("rcp", "sqrt"), ROUNDINGS, ftz))
        yield from (uniform(n, kind, 1, any_nan=True) for n in spellings(("abs", "neg"), ftz))
        yield uniform("copysign", kind, 2)
        for test in ("finite", "infinite", "number", "notanumber", "normal", "subnormal"):
            yield plain(f"testp.{test}.{kind}", "pred", kind)
    yield from (uniform(name, "f64", 2) for name in ("min", "max"))
    for kind in ("f32", *HALVES):
        ftz = FTZ if kind[0] == "f" else ""
        for name in spellings(("min", "max"), ftz, ("", ".NaN"), ("", ".xorsign.abs")):
            yield uniform(name, kind, 2)
    for kind in HALVES:
        ftz, sat = (FTZ, SAT) if kind[0] == "f" else ("", ("",))
        yield from (uniform(n, kind, 2) for n in spellings(("add", "sub", "mul"), ftz, sat))
        yield from (uniform(n, kind, 3) for n in spellings("fma.rn", ftz, (*sat, ".relu")))
        yield from (uniform(n, kind, 1, any_nan=True) for n in spellings(("abs", "neg"), ftz))


def approximate_cases() -> Cases:
    """Each bound is the ISA's, and one unit more for the simulator's own rounding."""
    circular = Bound(absolute=2**-14.7, domain=314)
    bounds = {
        "rcp": Bound(2),
        "sqrt": Bound(2),
        "rsqrt": Bound(3),
        "ex2": Bound(3),
        "lg2": Bound(3, absolute=2**-22),
        "sin": circular,
        "cos": circular,
    }
    for (name, bound), ftz in product(bounds.items(), FTZ):
        yield uniform(f"{name}.approx{ftz}", "f32", 1, bound=bound)
    for name in spellings("div", (".approx", ".full"), FTZ):
        yield uniform(name, "f32", 2, bound=Bound(3))
    yield uniform("tanh.approx", "f32", 1, bound=Bound(2**12 + 1))
    yield uniform("rsqrt.approx", "f64", 1, bound=Bound(2))
    for name in ("rcp", "rsqrt"):
        yield uniform(f"{name}.approx.ftz", "f64", 1, bound=Bound(2**33))
    for kind in HALVES:
        yield uniform("tanh.approx", kind, 1, bound=Bound(2))
        yield uniform("ex2.approx" + (".ftz" if kind[0] == "b" else ""), kind, 1, bound=Bound(2))


def comparison_cases() -> Cases:
    ordered = ("eq", "ne", "lt", "le", "gt", "ge")
    floating = (*ordered, *(f"{name}u" for name in ordered), "num", "nan")
    for kind in BITS + INTEGERS:
        tests = {"b": ordered[:2], "s": ordered, "u": (*ordered, "lo", "ls", "hi", "hs")}[kind[0]]
        yield from (plain(f"setp.{test}.{kind}", "pred", kind, kind) for test in tests)
    for kind in FLOATS + HALVES:
        for name in spellings("setp.", floating, FTZ if kind in ("f32", "f16", "f16x2") else ""):
            pair = kind not in ("f16", "bf16")
            code = f"{name}.{kind} {'d|q' if pair else 'd'}, a, b"
            yield snippet("setp", code, "pred pred" if pair else "pred", f"{kind} {kind}")
    for logic, negate, kind in product(("and", "or", "xor"), ("", "!"), ("s32", "f32", "f16x2")):
        sources = f"{kind} {kind} pred"
        yield snippet("setp", f"setp.lt.{logic}.{kind} d|q, a, b, {negate}c", "pred pred", sources)
        yield snippet("set", f"set.ge.{logic}.u32.{kind} d, a, b, {negate}c", "u32", sources)
    pairs = [
        *product((*WORDS, "f32", "f16", "bf16"), ("u16", "s32", "u64", "f32", "f64")),
        *product(("u16", "s32"), ("f16", "bf16")),
        *product(WORDS, ("f16x2", "bf16x2")),
        *((kind, kind) for kind in ("f16", "f16x2", "bf16x2")),
    ]
    yield from (plain(f"set.le.{to}.{kind}", to, kind, kind) for to, kind in pairs)
    for kind in BITS + FLOATS:
        yield plain(f"selp.{kind}", kind, kind, kind, "pred")
        for ftz, by in (("", "s32"), ("", "f32"), (".ftz", "f32")):
            yield plain(f"slct{ftz}.{kind}.{by}", kind, kind, kind, by)


def conversion_cases() -> Cases:
    integers = ("u8", "s8", *INTEGERS)
    to_integer = tuple(f"{mode}i" for mode in ROUNDINGS)
    widths = {"f16": 16, "bf16": 16, "f32": 32, "f64": 64}

    def span(kind: str) -> tuple[int, int]:
        bits = int(kind[1:])
        return (0, 2**bits) if kind[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1))

    def forms(to: str, source: str, *parts: str | tuple[str, ...]) -> Cases:
        yield from (plain(f"{n}.{to}.{source}", to, source) for n in spellings("cvt", *parts))

    for to, source in product(integers, integers):
        fits = span(to)[0] <= span(source)[0] and span(source)[1] <= span(to)[1]
        yield from forms(to, source, "" if fits else SAT)
    for integer, real in product(integers, widths):
        if real != "bf16" or integer[1:] != "8":
            yield from forms(integer, real, to_integer, FTZ if real == "f32" else "")
            yield from forms(real, integer, ROUNDINGS)
    yield from forms("f32", "s32", ".rn.sat")
    for to, source in product(widths, widths):
        bfloat = "bf16" in (to, source)
        if to == source:
            roundings = to_integer if bfloat else ("", *to_integer)
        else:
            roundings = ROUNDINGS if widths[to] <= widths[source] else ("",)
        ftz = FTZ if "f32" in (to, source) else ""
        yield from forms(to, source, roundings, ftz, "" if bfloat else SAT)
    for kind, name in product(("f16", "bf16"), spellings("cvt", ROUNDINGS[:2], ("", ".relu"))):
        for finite in ("", ".satfinite"):
            yield plain(f"{name}{finite}.{kind}x2.f32", f"{kind}x2", "f32", "f32")
            if finite or "relu" in name:
                yield plain(f"{name}{finite}.{kind}.f32", kind, "f32")
    yield from forms("tf32", "f32", (".rna", ".rna.satfinite", ".rn", ".rz", ".rn.relu"))
    for kind, relu in product(("e4m3x2", "e5m2x2"), ("", ".relu")):
        yield plain(f"cvt.rn.satfinite{relu}.{kind}.f32", kind, "f32", "f32")
        yield plain(f"cvt.rn.satfinite{relu}.{kind}.f16x2", kind, "f16x2")
        yield plain(f"cvt.rn{relu}.f16x2.{kind}", "f16x2", kind)
    yield plain("cvt.s8.s32", "s32", "b32")
    yield plain("cvt.s32.s8", "s64", "s64")


def memory_cases() -> Cases:
    places = {".global": "gmem", ".shared": "smem", ".local": "lmem"}
    for (space, at), kind in product(places.items(), ("u8", "s8", "b16", *INTEGERS, "f64")):
        code = f"st{space}.b64 [{at}], a; st{space}.{kind} [{at}], b; ld{space}.{kind} d, [{at}]"
        yield snippet("ld", f"{code}; ld{space}.b64 q, [{at}]", "b64 b64", "b64 b64")
    for space, at in places.items():
        code = f"st{space}.v4.b32 [{at}], {{a, b, c, e}}; ld{space}.v2.b64 {{d, q}}, [{at}]"
        yield snippet("st", code, "b64 b64", "b32 b32 b32 b32")
        code = f"st{space}.v2.b32 [{at}+8], {{a, b}}; ld{space}.v4.s8 {{d, t, u, q}}, [{at}+12]"
        yield snippet("st", code, "b32 b32", "b32 b32")
        start = "cvt.u64.u32 w, smem" if at == "smem" else f"mov.u64 w, {at}"
        generic = f"{start}; cvta{space}.u64 w, w"
        code = f"{generic}; st.b32 [w+4], a; cvta.to{space}.u64 w, w; ld{space}.b32 d, [w+4]"
        yield snippet("cvta", code, "b32", "b32")
        for asked in places:
            yield snippet("isspacep", f"{generic}; isspacep{asked} d, w", "pred", "pred")
    for store, load in (
        ("st.volatile.global", "ld.volatile.global"),
        ("st.release.gpu.global", "fence.acq_rel.sys; ld.acquire.gpu.global"),
        ("st.global.cg", "membar.gl; prefetch.global.L2 [gmem]; ld.global.L1::evict_last"),
    ):
        yield snippet("ld", f"{store}.b32 [gmem], a; {load}.b32 d, [gmem]", "b32", "b32")
    code = "ld.param.u64 w, [table]; ldu.global.b32 d, [w+8]; ld.global.nc.b32 q, [w+16]"
    yield snippet("ldu", code, "b32 b32", "b32")
    yield snippet("mov", "mov.b64 d, {a, b}; mov.b64 {_, q}, d", "b64 b32", "b32 b32")
    yield snippet("mov", "mov.b64 w, {a, b, c, e}; mov.b64 {d, q}, w", "b32 b32", "b16 " * 4)
    yield snippet("mov", "mov.f32 d, -1.5e-3; mov.f64 q, 0d3FF0000000000001", "f32 f64", "pred")
    yield snippet("mov", "mov.b32 d, 017; @!a mov.b32 d, 0b101 << 2", "b32", "pred")


def atomic_cases() -> Cases:
    forms = [
        *spellings("add.", ("u32", "s32", "u64", *FLOATS)),
        *spellings("add.noftz.", HALVES),
        *spellings(("min.", "max."), WIDE_INTEGERS),
        *spellings(("and.", "or.", "xor.", "exch."), ("b32", "b64")),
        *spellings("cas.", BITS),
        *spellings(("inc.", "dec."), "u32"),
    ]
    for form, (space, at) in product(forms, ((".global", "gmem"), (".shared", "smem"))):
        kind = form.split(".")[-1]
        bits = "b32" if kind.endswith("x2") else f"b{kind[-2:]}"
        store, load = f"st{space}.{bits} [{at}], a", f"ld.volatile{space}.{bits}"
        compares = form.startswith("cas")
        update = f"atom{space}.{form} d, [{at}], b{', c' * compares}"
        sources = f"{kind} " * (2 + compares)
        loose = {"any_nan": kind == "f64"}
        yield snippet(
            "atom", f"{store}; {update}; {load} q, [{at}]", f"{kind} " * 2, sources, **loose
        )
        if not form.startswith(("cas", "exch")):
            code = f"{store}; red{space}.{form} [{at}], b; {load} d, [{at}]"
            yield snippet("red", code, kind, sources, **loose)
    code = "st.global.v2.f32 [gmem], {a, b}; red.global.add.v2.f32 [gmem], {b, b}"
    yield snippet("red", f"{code}; ld.volatile.global.b64 d, [gmem]", "b64", "f32 f32")


def warp_cases() -> Cases:
    for mode, width in product(("up", "down", "bfly", "idx"), (32, 8, 2)):
        bounds = (32 - width) << 8 | (0 if mode == "up" else 31)
        code = f"shfl.sync.{mode}.b32 d|q, a, b, {bounds}, -1"
        yield snippet("shfl", code, "b32 pred", "b32 shift")
    # The whole warp, and then each group of four lanes by itself.
    quads = "mov.u32 t, %laneid; and.b32 t, t, 28; shl.b32 t, 15, t"
    for mask in ("mov.b32 t, -1", quads):
        for mode, negate in product(("all.pred", "any.pred", "uni.pred", "ballot.b32"), ("", "!")):
            code = f"{mask}; vote.sync.{mode} d, {negate}a, t"
            yield snippet("vote", code, mode.split(".")[1], "pred")
        for kind in ("b32", "b64"):
            yield snippet("match", f"{mask}; match.any.sync.{kind} d, a, t", "b32", kind)
        yield snippet("match", f"{mask}; match.all.sync.b32 d|q, a, t", "b32 pred", "few")
        for form in spellings(("add.", "min.", "max."), WORDS) + spellings(
            ("and", "or", "xor"), ".b32"
        ):
            yield snippet("redux", f"{mask}; redux.sync.{form} d, a, t", "b32", "b32")
    yield snippet("elect", "elect.sync d|q, -1", "b32 pred", "pred")
    yield snippet("activemask", "bar.warp.sync -1; activemask.b32 d", "b32", "pred")
    for form, test in product(("popc.u32", "and.pred", "or.pred"), ("a", "!a")):
        yield snippet("bar", f"bar.red.{form} d, 1, {test}", form.split(".")[1], "pred")
    yield snippet("bar", "barrier.cta.red.popc.aligned.u32 d, 2, 64, a", "u32", "pred")
    masks = spellings("lanemask_", ("eq", "lt", "le", "gt", "ge"))
    for name in (*masks, "laneid", "tid.x", "ntid.x", "ntid.z", "ctaid.x", "nctaid.x", "nctaid.y"):
        yield snippet("mov", f"mov.u32 d, %{name}", "u32", "pred")
    code = (
        "targets: .branchtargets L0, L1, L2; mov.b32 d, 1; brx.idx a, targets;"
        " L0: add.s32 d, d, 10; L1: add.s32 d, d, 100; bra done; L2: nanosleep.u32 5;"
        " done: griddepcontrol.wait"
    )
    yield snippet("brx", code, "b32", "few")


CASES = [
    *integer_cases(),
    *bit_cases(),
    *float_cases(),
    *approximate_cases(),
    *comparison_cases(),
    *conversion_cases(),
    *memory_cases(),
    *atomic_cases(),
    *warp_cases(),
    *catalog_extended.CASES,
]
