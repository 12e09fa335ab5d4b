"""Measuring the energy of a block of code."""

from cupola import _system


class EnergyMeter:
    """The energy that a whole board uses during a ``with`` block, for all processes together.

    It does not wait for queued work, and the board's counter moves in steps, so sync before the
    block ends and measure a second or more. Inside the block, the figures are those so far.
    """

    def __init__(self, device: _system.DeviceBase) -> None:
        self._device = device
        self._counter: _system.EnergyCounter | None = None
        self._total: _system.EnergyUse | None = None

    def __enter__(self) -> "EnergyMeter":
        self._counter, self._total = _system.EnergyCounter(self._device), None
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._total = self._read()
        except Exception:
            if error is None:  # Otherwise the block's own error wins.
                raise
        finally:
            self._counter = None

    @property
    def joules(self) -> float:
        """The energy that the board used, in joules."""
        return self._read().joules

    @property
    def seconds(self) -> float:
        """The time that was measured, in seconds."""
        return self._read().seconds

    @property
    def average_watts(self) -> float:
        """Mean power in watts: `joules` divided by the time measured."""
        return self._read().average_watts

    def _read(self) -> _system.EnergyUse:
        if self._counter is not None:
            return self._counter.read()
        if self._total is None:
            raise RuntimeError("the meter has measured nothing: use it in a `with` statement")
        return self._total
