"""The repr of objects that have a handle, in ``cuda.core``'s format. It never raises."""

from typing import Any

from cupola._core import Buffer
from cupola._errors import CUDAError

# After the handle, each field's label and the attribute that holds it.
_CONDITION = {"condition": "condition"}
_FIELDS = {
    "Context": {"device": "_device_id"},
    "Stream": {"context": "context"},
    "ObjectCode": {"code_type": "code_type"},
    "KernelNode": {"kernel": "kernel"},
    "AllocNode": {"dptr": "dptr", "size": "bytesize"},
    "FreeNode": {"dptr": "dptr"},
    "MemsetNode": {"dptr": "dptr", "value": "value"},
    "MemcpyNode": {"dst": "dst", "src": "src", "size": "size"},
    "ChildGraphNode": {"child": "child_graph"},
    "EventRecordNode": {"event": "event"},
    "EventWaitNode": {"event": "event"},
    "HostCallbackNode": {"callback": "callback"},
    "IfNode": _CONDITION,
    "IfElseNode": _CONDITION,
    "WhileNode": _CONDITION,
    "SwitchNode": _CONDITION,
}


def _read(thing: object, name: str) -> Any:
    try:
        return getattr(thing, name, None)
    except (RuntimeError, ValueError, OSError, CUDAError):  # Closed, or with no GPU to ask.
        return None


def _text(label: str, value: Any) -> str:
    if label in ("size", "value", "device", "code_type"):
        return repr(value)
    if label == "callback":
        return str(getattr(value, "__name__", value))
    address = int((value if hasattr(value, "__int__") else _read(value, "handle")) or 0)
    if label in ("dst", "src"):
        on_host = _read(Buffer.from_handle(address, 0), "is_host_accessible")
        return f"{address:#x}({'H' if on_host else 'D'})"
    return f"{address:#x}"


def describe(thing: object) -> str:
    kind = type(thing).__name__
    fields = {"handle": "handle", **_FIELDS.get(kind, {})}
    parts = (f"{label}={_text(label, _read(thing, name))}" for label, name in fields.items())
    return f"<{kind} {' '.join(parts)}>"
