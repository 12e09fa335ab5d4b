"""Python ends its other threads at exit, wherever they are. The process must still exit with 0."""

import pytest

STUCK_THREAD = """
import threading, time, warnings, cupola as cc
from helpers import ONE, shared_kernel
stream, add, is_stuck = cc.Device().create_stream(), shared_kernel("add"), threading.Event()

def stick(*_, sleep=time.sleep, **__):
    is_stuck.set()
    while True:
        sleep(0.001)

def sticky(name, **members):
    return type("Sticky", (), {{name: stick, **members}})()

def fail(*_, **__):
    raise ValueError("on purpose")

def resource(deallocate):
    members = {{"allocate": stick, "deallocate": deallocate, "is_device_accessible": True,
               "is_host_accessible": False, "device_id": 0}}
    return type("Resource", (cc.MemoryResource,), members)()

def free_with(deallocate):
    cc.Buffer.from_handle(256, 4, mr=resource(deallocate))

def launch(array):
    cc.launch(stream, ONE, add, array, 1)

def cache():
    members = dict.fromkeys(cc.utils.ProgramCacheResource.__abstractmethods__, stick)
    return type("Cache", (cc.utils.ProgramCacheResource,), members)()

def act():
    {action}

threading.Thread(target=act, daemon=True).start()
assert is_stuck.wait(60)

class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)

sys.modules["slow_exit"] = SlowExit()
"""
PLACES = {
    "a notification": "stream.notify(stick)",
    "a notification's finalizer": "stream.notify(sticky('__del__', __call__=lambda *_: None))",
    "the unraisable hook": "sys.unraisablehook = stick; stream.notify(fail)",
    "a warning": "warnings.showwarning = stick; free_with(fail)",
    "allocate": "cc.Buffer.from_handle(256, 4, mr=resource(print)).copy_to(stream=stream)",
    "deallocate": "free_with(stick)",
    "a cache": "cc.Program('', 'c++').compile('ptx', cache=cache())",
    "an occupancy callback": "add.occupancy.max_potential_block_size(stick, 0)",
    "a stream's protocol": "cc.Device().create_stream(sticky('__cuda_stream__'))",
    "an array's protocol": "launch(sticky('__dlpack__', __dlpack_device__=lambda _: (2, 0)))",
    "an array's device": "launch(sticky('__dlpack_device__', __dlpack__=fail))",
    "an integer's protocol": "cc.Device().allocate(sticky('__index__'), stream=stream)",
}


@pytest.mark.parametrize("place", PLACES)
def test_a_thread_may_be_in_python_code_that_cupola_called(device, python, place):
    python(STUCK_THREAD.format(action=PLACES[place]))


def test_what_another_thread_has_begun_gets_time_to_finish(device, python):
    printed = python("""
        import threading, time, cupola as cc
        has_begun = threading.Event()

        class Callback:
            def __call__(self, error):
                time.sleep(0.1)

            def __del__(self):
                has_begun.set()
                time.sleep(0.2)
                print("finished")

        cc.Device().create_stream().notify(Callback())
        assert has_begun.wait(60)
    """)
    assert printed == "finished\n"
