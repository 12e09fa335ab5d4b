"""Making textures, tensor maps and green contexts' streams, and launching in one."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from harness import Row, against_peer, installed, race

import cupola as cc

Contender = Callable[[int], None]


def repeating(work: Callable[[], object]) -> Contender:
    def run(count: int) -> None:
        for _ in range(count):
            work()

    return run


def green_context(library: ModuleType) -> Any:
    gpu = library.Device(0)
    groups, _ = gpu.resources.sm.split(library.SMResourceOptions(count=16))
    return gpu.create_context(library.ContextOptions(resources=groups))


def makers(library: ModuleType) -> dict[str, Contender]:
    texture, utils = (import_module(f"{library.__name__}.{name}") for name in ("texture", "utils"))
    gpu = library.Device(0)
    gpu.set_current()
    array = gpu.create_opaque_array(texture.OpaqueArrayOptions((256, 256), "float32", 1))
    resource = texture.ResourceDescriptor.from_opaque_array(array)
    options = texture.TextureObjectOptions(filter_mode="linear")
    buffer = gpu.allocate(1 << 18, stream=gpu.default_stream)
    view = utils.StridedMemoryView.from_buffer(
        buffer, (256, 256), dtype=import_module("numpy").dtype("float32")
    )
    return {
        "Make and drop a texture": repeating(
            lambda: gpu.create_texture_object(resource=resource, options=options)
        ),
        "Make a tensor map": repeating(lambda: view.as_tensor_map((32, 32))),
        "Make and drop a green context's stream": repeating(green_context(library).create_stream),
    }


def green_launch() -> Row:
    kernel, config = (
        cc.Module("__global__ void k() {}", cache=False).get_kernel("k"),
        cc.LaunchConfig(grid=1, block=1),
    )
    green, plain = green_context(cc).create_stream(), cc.Device(0).create_stream()
    entrants = {
        "green": repeating(lambda: cc.launch(green, config, kernel)),
        "plain": repeating(lambda: cc.launch(plain, config, kernel)),
    }
    times = race(entrants, between=lambda: (green.sync(), plain.sync()))
    return Row(
        "Launch in a green context",
        "us",
        times["green"],
        "of any other",
        times["green"] / times["plain"],
        1.05,
        times["plain"],
    )


def rows(build: Path) -> list[Row]:
    libraries = {"Python": cc, "cuda.core": installed("cuda.core")}
    made = {name: makers(library) for name, library in libraries.items() if library}
    return [
        *(
            against_peer(
                work,
                race({name: each[work] for name, each in made.items()}, calls=50, bursts=51),
                1,
            )
            for work in made["Python"]
        ),
        green_launch(),
    ]
