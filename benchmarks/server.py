"""A SavedModel behind TensorFlow's C API. It lives in a worker, as an adapter does."""

import re
from importlib import import_module
from pathlib import Path
from time import perf_counter

import numpy as np

from tests.support import c_api


class Server:
    def load(self, folder, signatures, one_thread=True):
        self._session = c_api.Session(folder, signatures, one_thread)

    def ids(self, signature, text):
        inputs = {"text": [text]}
        if signature == "chat":
            inputs = {"role": [["user"]], "content": [[text]], "add_generation_prompt": [True]}
        return self._session.run(signature, **inputs)["token_ids"][0]

    def time_requests(self, signature, texts):
        seconds = np.empty(len(texts))
        for number, text in enumerate(texts):
            start = perf_counter()
            self.ids(signature, text)
            seconds[number] = perf_counter() - start
        return seconds

    def resident_megabytes(self):
        status = Path("/proc/self/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+) kB", status)[1]) * 1024 / 1e6


class ServerWithOps(Server):
    """For an export with `engine="native"`."""

    def __init__(self):
        for name in ("keras_bpe", "tensorflow"):
            import_module(name)
