import asyncio
import os
import queue
import threading

import pytest

import cupola as cc
from helpers import ONE, download, upload


def test_notify_may_call_cuda_and_holds_up_nothing(stream, kernels):
    value, results, may_go_on = upload(stream, [0]), queue.Queue(), threading.Event()

    def notified(error):
        may_go_on.wait(10)
        results.put((error, download(stream, value), threading.current_thread()))

    stream.notify(notified)
    cc.launch(stream, ONE, kernels["add"], value, 1)
    stream.sync(timeout=5)
    may_go_on.set()
    error, seen, thread = results.get(timeout=10)
    assert (error, seen) == (None, [1])
    assert thread is not threading.main_thread()


@pytest.mark.parametrize("waitable", [lambda stream: stream, cc.Stream.record])
def test_waits_time_out_can_be_cancelled_and_then_succeed(stream, gate, waitable):
    gate.close()
    work = waitable(stream)
    with pytest.raises(TimeoutError):
        work.sync(timeout=0.03)
    with pytest.raises(ValueError, match="timeout"):
        work.sync(timeout=-1)

    async def main():
        with pytest.raises(TimeoutError):
            await work.wait_async(timeout=0.01)
        cancelled, kept = (asyncio.create_task(work.wait_async()) for _ in range(2))
        await asyncio.sleep(0.01)
        cancelled.cancel()
        assert not kept.done()
        gate.open()
        await kept
        assert cancelled.cancelled()

    asyncio.run(main())
    assert work.is_done


def test_the_loop_sleeps_while_it_waits(stream, gate):
    gate.close()
    threading.Timer(0.2, gate.open).start()
    loop, turns = asyncio.new_event_loop(), []
    turn = loop._run_once
    loop._run_once = lambda: turns.append(turn())
    loop.run_until_complete(stream.wait_async())
    loop.close()
    assert len(turns) < 8


def test_work_that_ends_after_its_loop_has_closed_is_harmless(stream, gate):
    gate.close()
    with pytest.raises(TimeoutError):
        asyncio.run(stream.wait_async(timeout=0))
    gate.open()
    asyncio.run(stream.wait_async())


def test_ten_thousand_awaits_use_a_fixed_number_of_threads(stream, gate):
    async def main():
        await stream.wait_async()
        gate.close()
        before, event = len(os.listdir("/proc/self/task")), stream.record()
        waits = [(event if n % 20 else stream).wait_async() for n in range(10_000)]
        everything = asyncio.gather(*waits)
        await asyncio.sleep(0.05)
        assert len(os.listdir("/proc/self/task")) <= before + 4
        gate.open()
        assert await everything == [None] * 10_000

    asyncio.run(main())


def test_a_fault_reaches_every_waiter(device, python):
    python("""
        import asyncio, queue, cupola as cc
        from helpers import ONE, Gate, shared_kernel
        stream, fault = cc.Device().create_stream(), shared_kernel("fault")
        gate, told = Gate(stream, shared_kernel("wait_for")), queue.Queue()
        gate.close()
        cc.launch(stream, ONE, fault)
        stream.notify(told.put)

        async def main():
            waits = [stream.wait_async(), stream.record().wait_async()]
            gate.open()
            errors = await asyncio.gather(*waits, return_exceptions=True)
            return errors + await asyncio.gather(stream.wait_async(), return_exceptions=True)

        for error in [*asyncio.run(main()), told.get(timeout=10)]:
            assert isinstance(error, cc.CUDAError) and "LAUNCH_FAILED" in str(error), error
    """)


def test_ctrl_c_interrupts_a_wait_with_a_timeout(device, python):
    python("""
        import os, signal, threading, pytest, cupola as cc
        from helpers import Gate, shared_kernel
        signal.signal(signal.SIGINT, signal.default_int_handler)
        stream = cc.Device().create_stream()
        gate = Gate(stream, shared_kernel("wait_for"))
        gate.close()
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            stream.sync(timeout=float("inf"))
        assert not stream.is_done
        gate.open()
    """)
