"""The wire format of protocol buffers: enough for SentencePiece, shards and warm-up requests."""

import struct

_VARINT, _DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_DAMAGED = "The SentencePiece model is damaged or cut short. Download it again."


class Message:
    """The fields of a message, by number. Of a field that comes twice, the last counts."""

    def __init__(self, data: bytes) -> None:
        self._numbers: dict[int, int] = {}
        self._strings: dict[int, list[bytes]] = {}
        at = 0
        while at < len(data):
            key, at = _varint(data, at)
            field, kind = divmod(key, 8)
            if kind == _VARINT:
                self._numbers[field], at = _varint(data, at)
                continue
            size, at = (
                _varint(data, at) if kind == _DELIMITED else (_FIXED_WIDTHS.get(kind, -1), at)
            )
            if not 0 <= size <= len(data) - at:
                raise ValueError(_DAMAGED)
            self._strings.setdefault(field, []).append(data[at : at + size])
            at += size

    def number(self, field: int, default: int = 0) -> int:
        return self._numbers.get(field, default)

    def float32(self, field: int) -> float:
        data = self.data(field) or bytes(4)
        if len(data) != 4:
            raise ValueError(_DAMAGED)
        return struct.unpack("<f", data)[0]

    def data(self, field: int) -> bytes:
        return self._strings.get(field, [b""])[-1]

    def text(self, field: int) -> str:
        try:
            return self.data(field).decode()
        except UnicodeDecodeError:
            raise ValueError(_DAMAGED) from None

    def messages(self, field: int) -> list["Message"]:
        return list(map(Message, self._strings.get(field, [])))

    def message(self, field: int) -> "Message":
        """Returns a message that has to be there."""
        if field not in self._strings:
            raise ValueError(_DAMAGED)
        return Message(b"".join(self._strings[field]))


def delimited(field: int, content: bytes) -> bytes:
    """A field that holds bytes, text or a message."""
    return header(field, len(content)) + content


def header(field: int, size: int) -> bytes:
    """What stands before the `size` bytes of such a field. Its number is under 16."""
    digits = [field << 3 | _DELIMITED]
    while size > 0x7F:
        digits.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*digits, size])


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError(_DAMAGED)
