"""Converts between the string enums and NVML's numbers, by the library's tables."""

from enum import Enum
from typing import Any, TypeVar

from cupola import _system
from cupola._memo import cached

Member = TypeVar("Member", bound=Enum)


@cached
def _numbers(kind: type[Enum]) -> dict[object, int]:
    numbers = _system.enumerators(kind.__name__)
    return {member.value: numbers[member.name.lower()] for member in kind}


@cached
def _members(kind: type[Enum]) -> dict[int, Any]:
    return {number: kind(value) for value, number in _numbers(kind).items()}


def to_number(kind: type[Enum], choice: object) -> int:
    numbers = _numbers(kind)
    if isinstance(choice, str) and choice in numbers:
        return numbers[choice]
    raise ValueError(f"{choice!r} is not a {kind.__name__}: choose from {list(numbers)}")


def to_mask(kind: type[Enum], choices: object) -> int:
    """From one choice or a list of them."""
    listed = choices if isinstance(choices, list | tuple | set | frozenset) else [choices]
    mask = 0
    for choice in listed:
        if not isinstance(choice, str):
            raise TypeError(
                f"expected a {kind.__name__}, a str or a list of them, not {type(choice).__name__}"
            )
        mask |= to_number(kind, choice)
    return mask


def find_member(kind: type[Member], number: int) -> Member | None:
    return _members(kind).get(number)


def to_member(kind: type[Member], number: int) -> Member:
    member = find_member(kind, number)
    if member is None:
        raise ValueError(f"NVML gave {number:#x}, which is no known {kind.__name__}")
    return member


def to_members(kind: type[Member], mask: int) -> list[Member]:
    """Leaves out the bits that are newer than this library."""
    return [member for bit, member in sorted(_members(kind).items()) if mask & bit]
