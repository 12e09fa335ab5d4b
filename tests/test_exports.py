"""The shared library has a version, and exports only what the public headers declare."""

import re
import subprocess
from pathlib import Path

import cupola as cc

HEADERS = Path(__file__).parent.parent / "include"
LIBRARY = cc.simulator.folder().parent / "libcupola.so"


def test_the_soname_has_the_version():
    section = subprocess.check_output(["readelf", "--dynamic", LIBRARY], text=True)
    major, minor, _ = cc.__version__.split(".")
    assert f"[libcupola.so.{major}.{minor}]" in section


def test_every_export_is_public():
    public = {
        word
        for path in HEADERS.rglob("*.*")
        for word in re.findall(r"\w+", re.sub("//.*", "", path.read_text()))
    } - {"detail"}
    public |= {f"{word}Error" for word in public}  # A macro makes these from NVML's statuses.
    listing = subprocess.check_output(["nm", "-DC", "--defined-only", LIBRARY], text=True)
    symbols = [line.split(maxsplit=2)[2] for line in listing.splitlines()]
    assert "cupola::Stream::sync() const" in symbols

    def is_public(symbol):
        name = re.sub(r"^(typeinfo( name)?|vtable) for |\[abi:\w+\]", "", symbol).split("(")[0]
        # PyTorch looks its allocator's two functions up by name.
        return name in (
            "cupola_parkable_allocate",
            "cupola_parkable_free",
            "cupola_serve_compiles",
        ) or (name.startswith("cupola::") and set(re.findall(r"\w+", name)) <= public)

    assert [symbol for symbol in symbols if not is_public(symbol)] == []
