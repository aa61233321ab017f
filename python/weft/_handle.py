"""What a peer needs to reach a region."""

from typing import NoReturn, final

_Fields = tuple[int, int, int, bool]


def _refuse(why: str) -> NoReturn:
    raise ValueError(f"malformed region handle: {why}")


def _checked(fields: tuple[object, ...]) -> _Fields:
    if len(fields) != 4:
        _refuse(f"it has {len(fields)} fields, not 4")
    numbers = []
    for name, value in zip(("address", "key", "size"), fields):
        if not isinstance(value, int) or not 0 <= value < 2**64:
            _refuse(f"its {name} is {value!r}, not an integer from 0 to 2**64 - 1")
        numbers.append(value)
    address, key, size = numbers
    if address + size > 2**64:
        _refuse("it reaches beyond the address space")
    if not isinstance(fields[3], bool):
        _refuse(f"its writable flag is {fields[3]!r}, not a bool")
    return address, key, size, fields[3]


@final
class RegionHandle:
    """Names a Region to its peers. Get one from Region.handle, and pickle it to send it."""

    __module__ = "weft"
    __slots__ = ("_fields",)
    _fields: _Fields

    # Not __init__, which a pickle can leave out.
    def __new__(cls, *fields: object) -> "RegionHandle":
        handle = super().__new__(cls)
        handle._fields = _checked(fields)
        return handle

    @property
    def size(self) -> int:
        """The region's length in bytes."""
        return self._fields[2]

    @property
    def writable(self) -> bool:
        """Whether peers may change the region."""
        return self._fields[3]

    def __reduce__(self) -> tuple[type["RegionHandle"], _Fields]:
        return RegionHandle, self._fields

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RegionHandle) and self._fields == other._fields

    def __hash__(self) -> int:
        return hash(self._fields)

    def __repr__(self) -> str:
        return f"<weft.RegionHandle size={self.size} writable={self.writable}>"
