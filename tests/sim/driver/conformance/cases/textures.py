import ctypes

from ..client import K, ask, cu, raw, read, see, start, struct
from ..runner import case, note

FLOAT, SURFACE, LAYERED = K.AD_FORMAT_FLOAT, 2, 1


def shape(width=8, height=0, depth=0, **fields):
    fields = {"Format": FLOAT, "NumChannels": 1, **fields}
    return struct("CUDA_ARRAY3D_DESCRIPTOR", Width=width, Height=height, Depth=depth, **fields)


def extents_of(array):
    got = cu.cuArray3DGetDescriptor(array)
    return [got.Width, got.Height, got.Depth, got.Flags]


def of_array(array):
    return struct("CUDA_RESOURCE_DESC", resType=K.RESOURCE_TYPE_ARRAY, res__array__hArray=array)


def of_memory(kind, address, **fields):
    fields = {"devPtr": address, "format": FLOAT, "numChannels": 1, **fields}
    inner = {f"res__{kind}__{name}": value for name, value in fields.items()}
    type_ = getattr(K, f"RESOURCE_TYPE_{kind.upper()}")
    return struct("CUDA_RESOURCE_DESC", resType=type_, **inner)


def texture(label, resource, **sampling):
    return see(label).cuTexObjectCreate(resource, struct("CUDA_TEXTURE_DESC", **sampling), None)


@case
def arrays():
    start()
    for label, described in {
        "no width": shape(0),
        "depth without height": shape(8, 0, 2),
        "three channels": shape(NumChannels=3),
        "longest row": shape(131072),
        "row too long": shape(131073),
        "too high": shape(1, 65537),
        "too deep": shape(1, 1, 16385),
        "layers of rows": shape(8, 0, 2, Flags=LAYERED),
        "no layers": shape(8, 8, 0, Flags=LAYERED),
        "too many layers": shape(1, 1, 2049, Flags=LAYERED),
    }.items():
        see(label).cuArray3DCreate(described)
    note("read back", extents_of(cu.cuArray3DCreate(shape(5, 3, Flags=SURFACE))))


@case
def mipmaps():
    start()
    for label, described, count in (
        ("image", shape(8, 2), 4),
        ("too many levels", shape(8, 2), 9),
        ("no levels", shape(8, 2), 0),
        ("layers", shape(4, 4, 3, Flags=LAYERED), 3),
    ):
        if (whole := see(label).cuMipmappedArrayCreate(described, count)) is None:
            continue
        levels = [ask.cuMipmappedArrayGetLevel(whole, level) for level in range(5)]
        note(f"{label}: levels", [e if isinstance(e, str) else extents_of(e) for e in levels])
        see(f"{label}: destroy").cuMipmappedArrayDestroy(whole)


@case
def array_copies():
    start()
    array, source, target = cu.cuArray3DCreate(shape(4, 2)), cu.cuMemAlloc(64), cu.cuMemAlloc(64)
    cu.cuMemcpyHtoD(source, bytes(range(64)), 64)

    def copy(label, **fields):
        fields = {"WidthInBytes": 16, "Height": 2, "Depth": 1, **fields}
        see(label).cuMemcpy3D(struct("CUDA_MEMCPY3D", **fields))

    into = {"dstMemoryType": K.MEMORYTYPE_ARRAY, "dstArray": array, "srcPitch": 32}
    into |= {"srcMemoryType": K.MEMORYTYPE_DEVICE, "srcDevice": source}
    copy("in", **into)
    copy("too wide", **into, WidthInBytes=20)
    copy("too high", **into, dstY=1)
    out = {"srcMemoryType": K.MEMORYTYPE_ARRAY, "srcArray": array, "dstPitch": 16}
    copy("out", **out, dstMemoryType=K.MEMORYTYPE_DEVICE, dstDevice=target)
    note("copied", read(target, 32).hex())


@case
def objects():
    start()
    plain, memory = cu.cuArray3DCreate(shape()), int(cu.cuMemAlloc(4096))
    see("destroy").cuTexObjectDestroy(texture("of an array", of_array(plain)))
    texture("linear", of_memory("linear", memory, sizeInBytes=64))
    for offset in (4, 32, 256, 512):
        texture(f"linear at {offset}", of_memory("linear", memory + offset, sizeInBytes=64))
    texture("linear and empty", of_memory("linear", memory, sizeInBytes=0))
    for pitch in (16, 32, 48, 64):
        rows = of_memory("pitch2D", memory, width=4, height=2, pitchInBytes=pitch)
        texture(f"pitch of {pitch}", rows)
    texture(
        "wider than its pitch", of_memory("pitch2D", memory, width=9, height=2, pitchInBytes=32)
    )
    see("surface without the flag").cuSurfObjectCreate(of_array(plain))
    see("surface of memory").cuSurfObjectCreate(of_memory("linear", memory, sizeInBytes=64))
    surface = see("surface").cuSurfObjectCreate(of_array(cu.cuArray3DCreate(shape(Flags=SURFACE))))
    see("destroy the surface").cuSurfObjectDestroy(surface)


@case
def tensor_maps():
    start()
    memory = int(cu.cuMemAlloc(1 << 16))
    room = (ctypes.c_char * 256)()
    tensor_map = -(-ctypes.addressof(room) // 128) * 128

    def tiled(address=memory, extents=(64, 8), stride=256, box=(8, 8), steps=(1, 1), **choices):
        element, swizzle, fill = ({"element": 7, "swizzle": 0, "fill": 0} | choices).values()
        wide, narrow = ctypes.c_uint64 * 6, ctypes.c_uint32 * 6
        lists = wide(*extents), wide(*[stride] * 5), narrow(*box), narrow(*steps)
        head = tensor_map, element, len(extents), address
        return raw("cuTensorMapEncodeTiled", *head, *lists, 0, swizzle, 0, fill)

    for label, changes in {
        "plain": {},
        "address at 8": {"address": memory + 8},
        "address at 16": {"address": memory + 16},
        "no axes": {"extents": ()},
        "six axes": {"extents": (64,) * 6, "box": (4,) * 6, "steps": (1,) * 6},
        "no extent": {"extents": (64, 0)},
        "stride of 264": {"stride": 264},
        "stride of 0": {"stride": 0},
        "stride less than a row": {"stride": 16},
        "stride of 2^40": {"stride": 1 << 40},
        "row of 12 bytes": {"box": (3, 8)},
        "box of 257": {"box": (4, 257)},
        "box larger than the array": {"box": (128, 16)},
        "box larger than shared memory": {"box": (256, 256)},
        "step of 9": {"steps": (1, 9)},
        "step of 0": {"steps": (1, 0)},
        "row wider than the swizzle": {"box": (16, 8), "swizzle": 1},
        "row narrower than the swizzle": {"swizzle": 3},
        "swizzle at 16": {"address": memory + 16, "swizzle": 1},
        "a later swizzle": {"swizzle": 4},
        "a later type": {"element": 13},
        "integers filled with NaN": {"element": 2, "fill": 1},
    }.items():
        note(label, tiled(**changes))
    tiled()
    for offset in (8, 16):
        note(f"replace at {offset}", raw("cuTensorMapReplaceAddress", tensor_map, memory + offset))
