"""The command's entry point, installed beside the package as `keras_bpe_launcher`.

Importing anything from `keras_bpe` imports TensorFlow, which logs to standard error unless the
environment already tells it not to. So this module has to run first, from outside.
"""

import os

_QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0", "CUDA_VISIBLE_DEVICES": "-1"}


def main() -> int:
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    from keras_bpe.cli.main import main as run

    return run()
