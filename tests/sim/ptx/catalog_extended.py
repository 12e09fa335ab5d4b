"""Instructions that pass state to each other, work on parts of registers, or span a warp."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from .case import Case

Cases = Iterator[Case]
SIGNS = ("u32", "s32")

# Masks that turn any bits into values whose products and sums are exact: (and, or).
EXACT = {
    "f16": (0x82008200, 0x3C003C00),
    "bf16": (0x80608060, 0x3F803F80),
    "tf32": (0x80600000, 0x3F800000),
    "f32": (0x80600000, 0x3F800000),
    "e4m3": (0x86868686, 0x38383838),
    "e5m2": (0x83838383, 0x3C3C3C3C),
}


def words(opcode: str, code: str, results: int = 1) -> Case:
    return Case(code, ("b32",) * results, ("b32",) * 3, opcode)


def carry_cases() -> Cases:
    writers = ["add.cc.u32 t, a, b", "sub.cc.u32 t, a, b", "mad.lo.cc.u32 t, a, b, c"]
    writers += [
        "sub.cc.u32 t, a, c; subc.cc.u32 t, b, c",
        "add.cc.u32 t, a, c; subc.cc.u32 t, b, c",
    ]
    writers += ["sub.cc.u32 t, a, c; addc.cc.u32 t, b, c"]
    for writer, reader in product(
        writers, ("addc.u32 d, c, a", "subc.u32 d, c, a", "madc.hi.u32 d, a, b, c")
    ):
        yield words("carry", f"{writer}; {reader}")


def video_cases() -> Cases:
    mixes = ("u32.u32.u32", "s32.s32.s32", "u32.s32.u32", "s32.u32.s32")
    for name, types in product(("vadd", "vsub", "vabsdiff", "vmin", "vmax"), mixes):
        yield words("video", f"{name}.{types}.sat d, a, b")
        yield words("video", f"{name}.{types}.add d, a.b1, b.h1, c")
    for types in mixes:
        yield words("video", f"vadd.{types}.sat d.b2, a.h0, b.b3, c")
        yield words("video", f"vsub.{types} d.h1, a.b0, b, c")
        yield words("video", f"vsub.{types}.min d, a.h0, b.h1, c")
        yield words("video", f"vmad.{types} d, a.h0, b.b1, c")
        yield words("video", f"vmad.{types}.po.shr7 d, a.b0, b.h1, c")
    for name, kind, mode in product(("vshl", "vshr"), SIGNS, ("clamp", "wrap")):
        yield words("video", f"{name}.{kind}.{kind}.u32.{mode} d, a.h1, b.b0")
    for kind, test in product(SIGNS, ("eq", "lt", "ge")):
        yield words("video", f"vset.{kind}.{kind}.{test}.add d, a.b0, b.b2, c")
        yield words("video", f"vset4.{kind}.{kind}.{test} d, a, b, c")
        yield words("video", f"vset2.{kind}.{kind}.{test}.add d, a, b, c")
    simd = ("vadd", "vsub", "vavrg", "vabsdiff", "vmin", "vmax")
    for name, kind, width in product(simd, SIGNS, (2, 4)):
        form = f"{name}{width}.{kind}.{kind}.{kind}"
        yield words("video", f"{form}.sat d, a, b, c")
        picks = "d.h1, a.h20, b.h13" if width == 2 else "d.b310, a.b7052, b.b1346"
        yield words("video", f"{form}{'.add' * (kind == 's32')} {picks}, c")


def register_cases() -> Cases:
    for kind in ("u16", "s16"):
        yield words("cvt", f"shr.s32 t, a, 14; cvt.pack.sat.{kind}.s32 d, t, b")
    for kind in ("u8", "s8", "u4", "s4", "u2", "s2"):
        yield words("cvt", f"shr.s32 t, a, 26; cvt.pack.sat.{kind}.s32.b32 d, t, b, c")
    vector = ".reg .v4 .b32 v, x; mov.v4.b32 v, {a, b, c, 7}; st.global.v4.b32 [gmem], v"
    yield words(
        "mov", f"{vector}; ld.volatile.global.v4.b32 x, [gmem]; mov.b32 d, x.z; mov.b32 q, v.g", 2
    )
    wide = (
        ".reg .b128 x, y, z; .reg .b64 h; mov.b64 w, {a, b}; mov.b64 h, {c, a}; mov.b128 x, {w, h};"
        " mov.b128 y, {h, w}; st.global.b128 [gmem], x"
    )
    last = "mov.b128 {w, h}, z; mov.b64 {d, t}, h; ld.volatile.global.b32 q, [gmem+4]"
    for access in (
        "ld.global.b128 z, [gmem]",
        "atom.global.exch.b128 z, [gmem], y",
        "atom.global.cas.b128 z, [gmem], x, y",
        "atom.global.cas.b128 z, [gmem], y, y",
    ):
        yield words("b128", f"{wide}; {access}; {last}", 2)
    policy = "createpolicy.fractional.L2::evict_last.b64 w, 1.0"
    yield words(
        "ld",
        f"{policy}; st.global.L2::cache_hint.b32 [gmem], a, w;"
        " ld.global.L2::cache_hint.b32 d, [gmem], w",
    )


def vector_of(name: str, count: int) -> str:
    return "{" + ", ".join(f"{name}{i}" for i in range(count)) + "}"


def filled(name: str, count: int, source: str, kind: str = "") -> str:
    """Declares registers, each with other bits of `source`, as elements of that kind."""
    keep, force = EXACT.get(kind, (0xFFFFFFFF, 0))
    steps = (
        f"mad.lo.u32 {name}{i}, {source}, {2654435761 + 7919 * i}, t;"
        f" and.b32 {name}{i}, {name}{i}, {keep};"
        f" or.b32 {name}{i}, {name}{i}, {force}"
        for i in range(count)
    )
    return f".reg .b32 {name}<{count}>; " + "; ".join(steps)


def folded(name: str, count: int) -> str:
    """Mixes registers into d, so that a change in any of them shows."""
    steps = (f"shf.l.wrap.b32 d, d, d, 7; add.u32 d, d, {name}{i}" for i in range(count))
    return "mov.b32 d, 0; " + "; ".join(steps)


def matrix_cases() -> Cases:
    forms = [(16, k, f"{d}.f16.f16.{d}", 16) for k in (8, 16) for d in ("f16", "f32")]
    forms += [(16, k, "f32.bf16.bf16.f32", 16) for k in (8, 16)]
    forms += [(16, k, "f32.tf32.tf32.f32", 32) for k in (4, 8)]
    forms += [(16, 32, f"f32.{pair}.f32", 8) for pair in ("e4m3.e4m3", "e5m2.e4m3")]
    forms += [(m, k, "s32.s8.u8.s32", 8) for m, k in ((8, 16), (16, 16), (16, 32))]
    forms += [(16, 32, "satfinite.s32.u8.u8.s32", 8)]
    forms += [(m, k, "s32.u4.s4.s32", 4) for m, k in ((8, 32), (16, 32), (16, 64))]
    for m, k, types, bits in forms:
        total, first, second, _ = types.split(".")[-4:]
        in_a, in_b, in_c = m * k * bits // 1024, k * bits // 128, m // (8 if total == "f16" else 4)
        parts = [
            filled("x", in_a, "a", first),
            filled("y", in_b, "b", second),
            filled("z", in_c, "c", total),
        ]
        sums = vector_of("z", in_c)
        parts += [
            f"mma.sync.aligned.m{m}n8k{k}.row.col.{types} {sums},"
            f" {vector_of('x', in_a)}, {vector_of('y', in_b)}, {sums}"
        ]
        yield words("mma", "; ".join([*parts, folded("z", in_c)]))
    rows = f"{filled('x', 4, 'a')}; st.shared.v4.b32 [smem], {vector_of('x', 4)}; bar.warp.sync -1"
    for count, turn in product((1, 2, 4), ("", ".trans")):
        form, registers = f"sync.aligned.m8n8.x{count}{turn}.shared.b16", vector_of("x", count)
        yield words(
            "ldmatrix", f"{rows}; ldmatrix.{form} {registers}, [smem]; {folded('x', count)}"
        )
        back = f"bar.warp.sync -1; ld.shared.v4.b32 {vector_of('x', 4)}, [smem]"
        yield words(
            "stmatrix", f"{rows}; stmatrix.{form} [smem], {registers}; {back}; {folded('x', 4)}"
        )
    yield words("movmatrix", "movmatrix.sync.aligned.m8n8.trans.b16 d, a")


def copy_cases() -> Cases:
    source = f"{filled('x', 4, 'a')}; st.global.v4.b32 [gmem], {vector_of('x', 4)}; membar.gl"
    source += "; st.shared.v4.b32 [smem], {b, b, b, b}; and.b32 u, c, 7; setp.eq.u32 p, u, 1"
    back = f"ld.shared.v4.b32 {vector_of('x', 4)}, [smem]; {folded('x', 4)}"
    for copy in (
        "ca.shared.global [smem+4], [gmem+8], 4",
        "cg.shared.global [smem], [gmem], 16, u",
        "ca.shared.global [smem], [gmem], 8, p",
    ):
        yield words(
            "cp", f"{source}; cp.async.{copy}; cp.async.commit_group; cp.async.wait_group 0; {back}"
        )
    start = "mbarrier.init.shared.b64 [smem], 3; mbarrier.arrive.noComplete.shared.b64 w, [smem], 1"
    test = "mbarrier.test_wait.shared.b64 p, [smem], w; selp.b32 q, 1, 0, p"
    for count in (1, 2):
        yield words(
            "mbarrier",
            f"{start}; mbarrier.pending_count.b64 d, w;"
            f" mbarrier.arrive.shared.b64 _, [smem], {count}; {test}",
            2,
        )


CASES = [*carry_cases(), *video_cases(), *register_cases(), *matrix_cases(), *copy_cases()]
