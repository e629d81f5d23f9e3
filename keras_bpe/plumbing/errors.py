"""Makes the errors of reading a file name the file and the fix."""

from collections.abc import Iterator
from contextlib import contextmanager


def decode_text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(
            f"Byte {error.start} is not UTF-8. Save the file as UTF-8, or download it again."
        ) from None


@contextmanager
def errors_naming(*culprits: object) -> Iterator[None]:
    """Puts the names of files before the message of a ValueError."""
    try:
        yield
    except ValueError as error:
        if not culprits:
            raise
        raise ValueError(f"{' and '.join(map(str, culprits))}: {error}") from None
