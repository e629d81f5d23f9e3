"""A document as bytes."""


def as_bytes(document: object) -> bytes:
    if isinstance(document, bytes | bytearray | memoryview):
        return bytes(document)
    if not isinstance(document, str):
        raise TypeError(
            f"A document is str or bytes. Received {type(document).__name__}: {document!r:.80}"
        )
    try:
        return document.encode()
    except UnicodeEncodeError as error:
        raise ValueError(
            f"The document {document!r:.80} has a lone surrogate at index {error.start}, which "
            "UTF-8 cannot hold. Pass the original bytes."
        ) from None
