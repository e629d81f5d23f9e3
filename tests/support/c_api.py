"""Runs a SavedModel through TensorFlow's C API, which is how a server written in C++ loads it.

This needs NumPy and the libraries in TensorFlow's wheel, but never imports `tensorflow`.
"""

import ctypes
import sys
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

_STRING, _STRING_BYTES = 7, 24
_NUMBERS = {3: np.int32, 10: np.bool_}
# A ConfigProto with intra_op_parallelism_threads and inter_op_parallelism_threads of 1.
_ONE_THREAD = bytes([2 << 3, 1, 5 << 3, 1])


class _Port(ctypes.Structure):
    _fields_ = [("operation", c_void_p), ("index", c_int)]


_P = c_void_p
_FUNCTIONS = {  # The result, then the arguments.
    "NewStatus": [_P],
    "DeleteStatus": [None, _P],
    "GetCode": [c_int, _P],
    "Message": [c_char_p, _P],
    "NewGraph": [_P],
    "NewSessionOptions": [_P],
    "SetConfig": [None, _P, c_char_p, c_size_t, _P],
    "LoadLibrary": [_P, c_char_p, _P],
    "LoadSessionFromSavedModel": [_P, _P, _P, c_char_p, POINTER(c_char_p), c_int, _P, _P, _P],
    "GraphOperationByName": [_P, _P, c_char_p],
    "SessionRun": [None, _P, _P, _P, _P, c_int, _P, _P, c_int, _P, c_int, _P, _P],
    "AllocateTensor": [_P, c_int, POINTER(c_int64), c_int, c_size_t],
    "DeleteTensor": [None, _P],
    "TensorData": [_P, _P],
    "TensorType": [c_int, _P],
    "TensorByteSize": [c_size_t, _P],
    "NumDims": [c_int, _P],
    "Dim": [c_int64, _P, c_int],
    "StringInit": [None, _P],
    "StringCopy": [None, _P, c_char_p, c_size_t],
    "StringDealloc": [None, _P],
    "StringGetDataPointer": [_P, _P],
    "StringGetSize": [c_size_t, _P],
}

available = sys.platform == "linux"


def signatures_of(folder):
    """The graph's tensors behind each signature. Unlike the rest, this imports `tensorflow`."""
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    (graph,) = SavedModel.FromString(Path(folder, "saved_model.pb").read_bytes()).meta_graphs
    return {
        name: [{key: side[key].name for key in side} for side in (entry.inputs, entry.outputs)]
        for name, entry in graph.signature_def.items()
    }


def load_normalization_op():
    library = _package("tensorflow_text") / "python" / "ops" / "_normalize_ops.so"
    _checked(_api().TF_LoadLibrary, bytes(library))


class Session:
    def __init__(self, folder, signatures, one_thread=False):
        api = _api()
        self._signatures, self._graph = signatures, api.TF_NewGraph()
        options = api.TF_NewSessionOptions()
        if one_thread:
            _checked(api.TF_SetConfig, options, _ONE_THREAD, len(_ONE_THREAD))
        where = bytes(Path(folder)), byref(c_char_p(b"serve")), 1
        load = api.TF_LoadSessionFromSavedModel
        self._session = _checked(load, options, None, *where, self._graph, None)

    def run(self, signature, **inputs):
        """Takes and returns nested lists. Other threads run meanwhile."""
        api = _api()
        input_names, output_names = self._signatures[signature]
        tensors = (_P * len(inputs))(*map(_to_tensor, inputs.values()))
        results = (_P * len(output_names))()
        feeds = self._ports([input_names[key] for key in inputs]), tensors, len(tensors)
        fetches = self._ports(list(output_names.values())), results, len(results)
        try:
            _checked(api.TF_SessionRun, self._session, None, *feeds, *fetches, None, 0, None)
            return dict(zip(output_names, map(_from_tensor, results), strict=True))
        finally:
            for tensor in tensors:
                for address in _string_addresses(tensor):
                    api.TF_StringDealloc(address)
            for tensor in (*tensors, *results):
                api.TF_DeleteTensor(tensor)

    def _ports(self, names):
        find = _api().TF_GraphOperationByName
        pairs = (name.split(":") for name in names)
        ports = (_Port(find(self._graph, name.encode()), int(index)) for name, index in pairs)
        return (_Port * len(names))(*ports)


def _package(name):
    return Path(find_spec(name).origin).parent


@cache
def _api():
    api = ctypes.CDLL(str(_package("tensorflow") / "libtensorflow_cc.so.2"), ctypes.RTLD_GLOBAL)
    for name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(api, f"TF_{name}")
        function.restype, function.argtypes = result, arguments
    return api


def _checked(function, *arguments):
    api = _api()
    status = api.TF_NewStatus()
    try:
        result = function(*arguments, status)
        if code := api.TF_GetCode(status):
            raise RuntimeError(f"Status {code}: {api.TF_Message(status).decode()}")
        return result
    finally:
        api.TF_DeleteStatus(status)


def _to_tensor(values):
    api, array = _api(), np.array(values, object)
    shape = (c_int64 * array.ndim)(*array.shape), array.ndim
    if isinstance(array.flat[0], str):
        tensor = api.TF_AllocateTensor(_STRING, *shape, array.size * _STRING_BYTES)
        for address, text in zip(_string_addresses(tensor), array.flat, strict=True):
            api.TF_StringInit(address)
            api.TF_StringCopy(address, text.encode(), len(text.encode()))
        return tensor
    kind = 10 if isinstance(array.flat[0], bool) else 3
    data = array.astype(_NUMBERS[kind]).tobytes()
    tensor = api.TF_AllocateTensor(kind, *shape, len(data))
    ctypes.memmove(api.TF_TensorData(tensor), data, len(data))
    return tensor


def _from_tensor(tensor):
    api = _api()
    shape = [api.TF_Dim(tensor, axis) for axis in range(api.TF_NumDims(tensor))]
    if api.TF_TensorType(tensor) == _STRING:
        texts = [
            ctypes.string_at(api.TF_StringGetDataPointer(at), api.TF_StringGetSize(at)).decode()
            for at in _string_addresses(tensor)
        ]
        return np.array(texts, object).reshape(shape).tolist()
    data = ctypes.string_at(api.TF_TensorData(tensor), api.TF_TensorByteSize(tensor))
    return np.frombuffer(data, _NUMBERS[api.TF_TensorType(tensor)]).reshape(shape).tolist()


def _string_addresses(tensor):
    api = _api()
    if api.TF_TensorType(tensor) != _STRING:
        return ()
    start = api.TF_TensorData(tensor)
    return range(start, start + api.TF_TensorByteSize(tensor), _STRING_BYTES)
