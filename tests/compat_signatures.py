"""The signatures of cuda.core's functions and classes."""

import inspect
import re


def documented_signature(kind):
    """Cython gives that of a constructor only as the first line of the class's docstring."""
    line = re.match(rf"{kind.__name__}\((.+)\)", kind.__doc__ or "")
    if not line or line[1].startswith("*args"):
        return None
    text = line[1]
    while re.search(r"\[[^][]*\]", text):
        text = re.sub(r"\[[^][]*\]", "", text)
    plain = []
    for part in text.split(", "):
        declaration, _, default = part.partition("=")
        name = declaration.split(":")[0].split()[-1]
        plain.append(f"{name}={default}" if default else name)
    # It prints the first keyword-only parameter ahead of the star.
    if star := next((i for i, name in enumerate(plain) if name.startswith("*")), 0):
        plain.insert(star - 1, plain.pop(star))
    return inspect.signature(eval(f"lambda {', '.join(plain)}: 0"))


def signature_of(function):
    try:
        return inspect.signature(function)
    except ValueError:
        return documented_signature(function) if inspect.isclass(function) else None
