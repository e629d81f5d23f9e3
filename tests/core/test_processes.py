"""Fork, exit and Ctrl-C, each in a process that has no framework."""

import json

import pytest

from tests.support import engines, real_tokenizers
from tests.support.pairs import reference_ids
from tests.support.processes import WITHOUT_FRAMEWORKS, run_python

TEXTS = ["Good film!", "", "Dreadful,<|endoftext|> tre\u0300s 😀"]


@pytest.fixture(autouse=True)
def with_the_kernel():
    engines.require_kernel()


def test_fork_pickle_and_exit_while_threads_encode():
    code = """
import json, multiprocessing, pickle, threading
from keras_bpe import Tokenizer
from keras_bpe.engines.native import engine
tokenizer = Tokenizer.from_pretrained(sys.argv[1])
texts = json.loads(sys.argv[2]) * 20_000

def first_rows(tokenizer=tokenizer):
    return tokenizer.encode_batch(texts, threads=4).to_list()[:3]

def encode_until_exit():
    while True:
        first_rows()

def held_up(*arguments, build=engine.encoder_of):
    if not building.is_set():
        building.set()
        has_forked.wait()
    return build(*arguments)

building, has_forked, engine.encoder_of = threading.Event(), threading.Event(), held_up
threading.Thread(target=encode_until_exit, daemon=True).start()
assert building.wait(60)  # The fork comes while that thread builds the tables.
with multiprocessing.get_context("fork").Pool(1) as pool:
    has_forked.set()
    forked = pool.apply_async(first_rows).get(60)
print(json.dumps([forked, first_rows(), first_rows(pickle.loads(pickle.dumps(tokenizer)))]))
"""
    results = run_python(
        WITHOUT_FRAMEWORKS + code, real_tokenizers.folder("pythia"), json.dumps(TEXTS)
    )
    assert results == [reference_ids(real_tokenizers.shared_reference("pythia"), TEXTS)] * 3


@pytest.mark.parametrize(("size", "count"), [(100_000, 10**6), (30_000_000, 10**4)])
def test_ctrl_c_stops_a_call_that_would_take_hours(size, count):
    code = f"""
import random
from keras_bpe import Tokenizer
tokenizer = Tokenizer.from_pretrained(sys.argv[1])
text = random.Random(0).randbytes({size}).translate(b"ACGT" * 64)
before = tokenizer.encode(text[:1000])
import signal
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.2)
try:
    tokenizer.encode_batch([text] * {count})
except KeyboardInterrupt:
    print(int(tokenizer.encode(text[:1000]) == before))
"""
    assert run_python(WITHOUT_FRAMEWORKS + code, real_tokenizers.folder("gpt2")) == 1
