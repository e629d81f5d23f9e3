"""Tables of Unicode 16, the version that the references follow. Ids depend on the version.

They are derived from the Unicode Character Database (© Unicode, Inc., under the Unicode License).
`python -m tests.support.unicode_tables` writes them, and says what each holds.
`reference_classes` has the sets for which Hugging Face follows an older or a newer version.
"""

import os
from functools import cache
from typing import Any

import orjson


@cache
def table(name: str) -> Any:
    with open(os.path.join(os.path.dirname(__file__), f"{name}.json"), "rb") as file:
        return orjson.loads(file.read())
