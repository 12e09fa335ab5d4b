from cuda.bindings import driver

from ..client import LEGACY, K, cu, device_word, new_stream, read_word, see, start, struct
from ..graphs import shape_of
from ..runner import case, note


@case
def copies():
    start()
    stream, words = new_stream(), [driver.CUdeviceptr(device_word(n)) for n in (1, 2, 0, 0)]
    sources, targets = words[:2], words[2:]
    in_order = struct("CUmemcpyAttributes", srcAccessOrder=K.MEMCPY_SRC_ACCESS_ORDER_STREAM)

    def copy(label, on=stream, count=2, attributes=(in_order,), firsts=(0,), sizes=(4, 4)):
        runs = attributes, firsts, len(attributes)
        see(label).cuMemcpyBatchAsync(targets, sources, sizes, count, *runs, on)

    copy("two")
    note("copied", [read_word(target) for target in targets])
    copy("a run each", attributes=(in_order, in_order), firsts=(0, 1))
    copy("on the legacy stream", on=LEGACY)
    copy("none", count=0)
    copy("one of no bytes", sizes=(4, 0))
    copy("no attributes", attributes=(), firsts=())
    copy("no order", attributes=(struct("CUmemcpyAttributes"),))
    copy("the first run starts late", firsts=(1,))
    copy("an empty run", attributes=(in_order, in_order), firsts=(0, 0))
    copy("a run past the end", attributes=(in_order, in_order), firsts=(0, 2))
    cu.cuStreamBeginCapture(stream, K.STREAM_CAPTURE_MODE_RELAXED)
    copy("during a capture")
    note("captured", shape_of(see("end the capture").cuStreamEndCapture(stream)))
