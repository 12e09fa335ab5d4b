"""How shared pools, buffers and events are pickled. A pickle is good only while its sender runs."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast
from uuid import UUID, uuid4

from cupola import _lease_server
from cupola._core import (
    LEGACY_DEFAULT_STREAM,
    Buffer,
    Device,
    DeviceMemoryResource,
    Event,
    IPCAllocationHandle,
    IPCEventDescriptor,
    PinnedMemoryResource,
    VirtualMemoryFabricBufferDescriptor,
    VirtualMemoryFdBufferDescriptor,
    VirtualMemoryResource,
)

_Pool = DeviceMemoryResource | PinnedMemoryResource
_Reduction = tuple[Callable[..., object], tuple[object, ...]]

# The address of each mapped pool's exporter. It keeps the pool open; one that forwards it need not.
_exporters: dict[UUID, str] = {}


def _registered(uuid: UUID | None) -> _Pool | None:
    with suppress(RuntimeError):
        pool: _Pool | None = DeviceMemoryResource.from_registry(uuid) if uuid else None
        return pool
    return None


def _senders_of(uuid: UUID) -> tuple[str, ...]:
    exporter = _exporters.get(uuid)
    return (exporter, _lease_server.address()) if exporter else (_lease_server.address(),)


def _device_called(uuid: str) -> Device:
    """Ordinals differ between processes that see different devices."""
    for device in Device.get_all_devices():
        if device.uuid == uuid:
            return device
    raise RuntimeError(f"the shared memory is on GPU-{uuid}: add that to CUDA_VISIBLE_DEVICES")


def reduce_event(event: Event) -> _Reduction:
    own: Any = event
    descriptor = event.ipc_descriptor
    return _rebuild_event, (
        descriptor,
        _lease_server.address(),
        _lease_server.offer(own._copy(), event),
    )


def _rebuild_event(descriptor: IPCEventDescriptor, sender: str, key: bytes) -> Event:
    kind: Any = Event
    event: Event = kind._import(descriptor, _lease_server.lease_offer(sender, key, "The event"))
    return event


def _describe_pool(pool: _Pool) -> tuple[UUID, str | None, tuple[str, ...]]:
    pool.allocation_handle.close()  # Asking for it refuses a private pool, and registers others.
    uuid = pool.uuid or pool.register(uuid4()).uuid
    device = Device(pool.device_id).uuid if pool.device_id >= 0 else None
    return uuid, device, _senders_of(uuid)


def reduce_pool(pool: _Pool) -> _Reduction:
    return _rebuild_offered_pool, (*_describe_pool(pool), _lease_server.offer(pool))


def _rebuild_offered_pool(
    uuid: UUID, device: str | None, senders: tuple[str, ...], key: bytes
) -> _Pool:
    try:
        return _rebuild_pool(uuid, device, senders)
    finally:
        _lease_server.mark_read(senders[-1], key)


def _rebuild_pool(uuid: UUID, device: str | None, senders: tuple[str, ...]) -> _Pool:
    if pool := _registered(uuid):
        return pool
    handle = _rebuild_handle(senders, uuid.bytes, uuid)
    if device is None:
        pool = PinnedMemoryResource.from_allocation_handle(handle)
    else:
        pool = DeviceMemoryResource.from_allocation_handle(_device_called(device), handle)
    for gone in [name for name in list(_exporters) if not _registered(name)]:
        _exporters.pop(gone, None)
    _exporters[uuid] = senders[0]
    return pool


def reduce_handle(handle: IPCAllocationHandle) -> _Reduction:
    if handle.is_closed:
        raise RuntimeError("IPCAllocationHandle has been closed")
    uuid = handle.uuid
    if uuid and _registered(uuid):
        return _rebuild_handle, (_senders_of(uuid), uuid.bytes, uuid)
    return _rebuild_handle, ((_lease_server.address(),), _lease_server.offer(handle), uuid)


def _rebuild_handle(senders: tuple[str, ...], key: bytes, uuid: UUID | None) -> IPCAllocationHandle:
    kind: Any = IPCAllocationHandle
    with _lease_server.collect(senders, key, 1, f"Memory resource {uuid}") as [number]:
        handle: IPCAllocationHandle = kind._duplicate(number, uuid)
        return handle


def _offer_chunks(owner: object, descriptor: VirtualMemoryFdBufferDescriptor) -> tuple[object, ...]:
    return _lease_server.address(), _lease_server.offer(owner), descriptor.sizes, descriptor.size


def reduce_descriptor(descriptor: VirtualMemoryFdBufferDescriptor) -> _Reduction:
    return _rebuild_descriptor, _offer_chunks(descriptor, descriptor)


def _rebuild_descriptor(
    sender: str, key: bytes, sizes: tuple[int, ...], size: int
) -> VirtualMemoryFdBufferDescriptor:
    with _lease_server.collect(
        (sender,), key, len(sizes), f"The buffer of {size} bytes"
    ) as numbers:
        return VirtualMemoryFdBufferDescriptor.from_fds(numbers, sizes, size=size)


def reduce_fabric_descriptor(descriptor: VirtualMemoryFabricBufferDescriptor) -> _Reduction:
    return _rebuild_fabric_descriptor, (
        descriptor.handles,
        descriptor.sizes,
        descriptor.size,
        descriptor.owner_uuid,
    )


def _rebuild_fabric_descriptor(
    handles: list[bytes], sizes: list[int], size: int, owner: str | None
) -> VirtualMemoryFabricBufferDescriptor:
    return VirtualMemoryFabricBufferDescriptor.from_handles(
        handles, sizes, size=size, owner_uuid=owner
    )


def reduce_virtual_resource(resource: Any) -> _Reduction:
    return VirtualMemoryResource, (resource._owner, resource.config)


def reduce_buffer(buffer: Any) -> _Reduction:
    """The receiver's uses wait for the work that is queued on the buffer now."""
    return _rebuild_after, (*_reduce_memory(buffer), buffer._pending_work())


def _rebuild_after(rebuild: Callable[..., Any], parts: tuple[object, ...], ready: object) -> object:
    buffer = rebuild(*parts)
    if ready is not None:
        buffer._use_after(ready)
    return buffer


def _reduce_memory(buffer: Buffer) -> _Reduction:
    descriptor = buffer.ipc_descriptor
    resource: Any = buffer.memory_resource
    if not isinstance(resource, VirtualMemoryResource):
        # A slice is a reference that close() on the sender's own object leaves alone.
        key = _lease_server.offer(buffer.slice(0, buffer.size), buffer)
        return _rebuild_pool_buffer, (*_describe_pool(resource), descriptor, key)
    device, config = resource.device.uuid if resource.device else None, resource.config
    peers = [Device(peer).uuid for peer in config.peers]
    access = {"self_access": config.self_access, "peer_access": config.peer_access}
    if isinstance(descriptor, VirtualMemoryFabricBufferDescriptor):
        access["handle_type"] = "fabric"
        return _rebuild_virtual_buffer, (device, peers, access, descriptor)
    return _rebuild_virtual_buffer, (device, peers, access, *_offer_chunks(buffer, descriptor))


def _rebuild_buffer(resource: _Pool | VirtualMemoryResource, descriptor: object) -> Buffer:
    return Buffer.from_ipc_descriptor(resource, descriptor, stream=LEGACY_DEFAULT_STREAM)


def _rebuild_pool_buffer(
    uuid: UUID, device: str | None, senders: tuple[str, ...], descriptor: Any, key: bytes
) -> Buffer:
    try:
        pool = _rebuild_pool(uuid, device, senders)
        if not pool.is_mapped or descriptor.size == 0:
            return _rebuild_buffer(pool, descriptor)
        lease = _lease_server.lease_buffer(senders, uuid, descriptor)
        buffer: Any = _rebuild_buffer(pool, descriptor)
        buffer._keep_until_freed(lease)
        return cast(Buffer, buffer)
    finally:
        _lease_server.mark_read(senders[-1], key)


def _rebuild_virtual_buffer(
    device: str | None, peers: list[str], access: dict[str, object], *chunks: Any
) -> Buffer:
    """Map the buffer with the exporter's access rights, for the devices that are visible here."""
    config = {
        "location_type": "device" if device else "host_numa",
        "numa_id": None if device else max(Device().properties.host_numa_id, 0),
        "peers": [each for each in Device.get_all_devices() if each.uuid in peers],
        **access,
    }
    resource = VirtualMemoryResource(_device_called(device) if device else Device(), config)
    return _rebuild_buffer(resource, _rebuild_descriptor(*chunks) if chunks[1:] else chunks[0])
