import codecs
import pickle
from functools import cache
from itertools import zip_longest

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe import BytePairTokenizer, StreamingDecoder
from keras_bpe.spec.alphabet import BYTE_LETTERS, FALLBACK_TOKENS
from tests.support import engines, pairs, real_tokenizers
from tests.support.processes import run_python
from tests.support.variants import mostly_slow

TEXT = " Olé  日本語\n\n😀𓀀 \uffff\ufeff\ufffd ok"
# Whole characters of each length, and bytes at the edges of what UTF-8 allows.
BYTE_STRINGS = [
    *(character.encode() for character in " a\n\0é日😀\uffff\ufffd\ufeff"),
    *(bytes([byte]) for byte in b"\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xe6\xed\xf0\xf4\xf5\xff"),
]
STRIP = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
DECODERS = {
    "spaces": None,
    "metaspace": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"},
    "strip": {"type": "Sequence", "decoders": [pairs.BYTE_LEVEL, STRIP]},
}


@cache
def pair(name):
    if name not in DECODERS:
        return pairs.real(name), real_tokenizers.shared_reference(name)
    symbols, special = [*BYTE_LETTERS, "▁", "▁a"], pairs.added("<s>", "special")
    return pairs.made_up(symbols=symbols, added_tokens=[special], decoder=DECODERS[name])


def chunked_ids(name):
    """A stream's ids as they arrive: text, bare bytes, special tokens and unknown ids."""
    layer, reference = pair(name)
    spellings = FALLBACK_TOKENS if reference.token_to_id("<0xFF>") else BYTE_LETTERS
    words = [[reference.token_to_id(spellings[byte]) for byte in text] for text in BYTE_STRINGS]
    words += [[id] for id in pairs.reference_ids(reference, [TEXT])[0]]
    words += [[id] for id in (*layer.special_token_ids[:3], layer.vocabulary_size() - 2, 10**6)]
    words = [word for word in words if None not in word]

    @st.composite
    def chunks(draw):
        ids = sum(draw(st.lists(st.sampled_from(words), max_size=8)), [])
        cuts = [0, *sorted(draw(st.lists(st.integers(0, len(ids)), max_size=8))), len(ids)]
        return [ids[start:end] for start, end in zip(cuts, cuts[1:], strict=False)]

    return chunks()


def pushed(decoder, chunks):
    stream = decoder.stream()
    return [*map(stream.push, chunks), stream.finish()]


def stepped(decoder, streams):
    """The pieces of each stream, from one batch."""
    state, pieces = "", []
    for ids in [*zip_longest(*streams, fillvalue=[]), None]:
        rows = tf.ragged.constant(ids or [[]] * len(streams), tf.int32, ragged_rank=1)
        text, state = decoder.step(rows, state, final=ids is None)
        pieces.append(text.numpy())
    assert set(state.numpy()) == {b""}
    rows = zip(np.transpose(pieces), streams, strict=True)
    return [[*row[: len(chunks)], row[-1]] for row, chunks in rows]


@pytest.mark.parametrize(
    ("errors", "skip"), [("replace", False), ("replace", True), ("keep", True)]
)
@pytest.mark.parametrize(
    "name", mostly_slow([*real_tokenizers.NAMES, *DECODERS], quick=["gpt2", "llama2", "metaspace"])
)
def test_the_pieces_join_to_the_whole(name, errors, skip, everything):
    layer, reference = pair(name)
    decoder = StreamingDecoder(layer, skip_special_tokens=skip, errors=errors)

    @settings(max_examples=30 if everything else 10)
    @given(st.lists(chunked_ids(name), min_size=12, max_size=12))
    def check(streams):
        if errors == "keep":
            streams = [[[id for id in ids if id < 10**6] for ids in chunks] for chunks in streams]
        rows = [sum(chunks, []) for chunks in streams]
        pieces = [pushed(decoder, chunks) for chunks in streams]
        if errors == "replace":
            assert list(map("".join, pieces)) == reference.decode_batch(rows, skip)
            pieces = [[piece.encode() for piece in row] for row in pieces]
        for engine in engines.NAMES:
            with engines.only(engine):
                whole = pairs.on(engine, layer).detokenize(rows, skip, errors=errors)
            assert list(map(b"".join, pieces)) == whole.numpy().tolist()
        assert stepped(decoder, streams) == pieces

    check()


@pytest.mark.parametrize(("name", "errors"), [("gpt2", "replace"), ("llama2", "keep")])
def test_a_character_comes_out_with_its_last_byte(name, errors):
    layer, reference = pair(name)
    (ids,) = pairs.reference_ids(reference, [TEXT])
    starts = layer.detokenize([ids[: end + 1] for end in range(len(ids))]).numpy()
    expected = [codecs.getincrementaldecoder("utf-8")().decode(start) for start in starts]
    pieces = pushed(StreamingDecoder(layer, errors=errors), ids)
    pieces = [piece.decode() if errors == "keep" else piece for piece in pieces]
    assert ["".join(pieces[: end + 1]) for end in range(len(ids))] == expected
    assert expected[-1] == TEXT and len(set(expected)) < len(ids)


def test_a_run_of_fallback_bytes_waits_for_its_end():
    layer, _ = pair("llama2")
    ids = [[layer.token_to_id(token)] for token in ("<0x41>", "▁b", "<0x41>", "<0xFF>", "▁b")]
    assert pushed(StreamingDecoder(layer), ids) == ["", "A b", "", "", "\ufffd\ufffd b", ""]


def test_ids_that_follow_a_prompt_keep_their_space():
    layer, reference = pair("llama2")
    (ids,) = pairs.reference_ids(reference, ["Hello big world"])
    decoder = StreamingDecoder(layer, continues_text=True)
    assert pushed(decoder, ids[1:]) == [" big", " world", ""]
    assert decoder.step(ids[1:])[0].numpy() == b" big world"


def test_a_finished_stream_starts_anew():
    layer, _ = pair("llama2")
    word, decoder = layer.token_to_id("▁big"), StreamingDecoder(layer)
    stream = decoder.stream()
    assert [stream.push([word, word]), stream.finish(), stream.push(word)] == ["big big", "", "big"]
    _, state = decoder.step([[word], [word]], final=[True, False])
    assert decoder.step([[word], [word]], state)[0].numpy().tolist() == [b"big", b" big"]


@pytest.fixture(scope="module")
def small():
    return BytePairTokenizer({"a": 0, "Ã": 1, "©": 2}, [])


@pytest.mark.parametrize("convert", [list, iter, np.array, tf.constant, lambda x: [*np.array(x)]])
def test_kinds_of_ids(small, convert):
    stream = StreamingDecoder(small).stream()
    assert [stream.push(convert([0, 1])), stream.push(tf.constant(2))] == ["a", "é"]


def test_any_rank_and_an_empty_batch(small):
    decoder = StreamingDecoder(small)
    text, state = decoder.step([[[0, 1], [1, 2]], [[1]]])
    assert text.to_list() == [[b"a", "é".encode()], [b""]]
    assert decoder.step([[[2], []], [[2]]], state)[0].to_list()[1] == ["é".encode()]
    assert decoder.step(np.zeros([0, 1], int))[0].shape == [0]


def test_bad_input(small):
    decoder = StreamingDecoder(small, errors="keep")
    stream = decoder.stream()
    stream.push(1)
    with pytest.raises(ValueError, match="id 3 is not in the vocabulary"):
        stream.push([0, 3])
    for bad in ([[0]], "a", 1.5):
        with pytest.raises(TypeError, match="one id or a flat sequence"):
            stream.push(bad)
    assert stream.push(2) == "é".encode()
    with pytest.raises(tf.errors.InvalidArgumentError, match="not in the vocabulary"):
        decoder.step([3])
    with pytest.raises(ValueError, match="state is one value, or has the shape"):
        decoder.step([[0], [0]], [""])
    for text in ("Hi", "é", "10"):
        with pytest.raises(tf.errors.InvalidArgumentError, match="second value that step returned"):
            decoder.step([0], text)
    with pytest.raises(ValueError, match='"keep" or "replace"'):
        StreamingDecoder(small, errors="ignore")
    with pytest.raises(TypeError, match="Expected a Tokenizer"):
        StreamingDecoder("gpt2")


def exported(layer, folder):
    decoder, module = StreamingDecoder(layer), tf.Module()
    shapes = [([None, None], tf.int32), ([None], tf.string), ([None, None], tf.bool), ([], tf.bool)]
    module.step = tf.function(
        lambda ids, state, mask, final: decoder.step(ids, state, padding_mask=mask, final=final),
        input_signature=[tf.TensorSpec(*shape) for shape in shapes],
    )
    tf.saved_model.save(module, str(folder))
    return str(folder)


def test_a_loop_in_a_graph_over_a_saved_model(tmp_path):
    layer, reference = pair("llama2")
    saved = tf.saved_model.load(exported(layer, tmp_path))
    rows = tf.ragged.constant(pairs.reference_ids(reference, [TEXT, "𓀀"]))

    @tf.function
    def decoded(ids, mask):
        texts = state = tf.constant(["", ""])
        for at in tf.range(ids.shape[1]):
            column = slice(at, at + 1)
            piece, state = saved.step(
                ids[:, column], state, mask[:, column], at == ids.shape[1] - 1
            )
            texts, state = tf.ensure_shape(texts + piece, [2]), tf.ensure_shape(state, [2])
        return texts

    texts = decoded(rows.to_tensor(), tf.sequence_mask(rows.row_lengths()))
    assert [text.decode() for text in texts.numpy()] == [TEXT, "𓀀"]


@pytest.mark.slow
def test_a_saved_model_needs_tensorflow_alone(small, tmp_path):
    code = """
    import json, sys
    sys.modules["keras_bpe"] = sys.modules["tensorflow_text"] = None
    import tensorflow as tf
    saved = tf.saved_model.load(sys.argv[1])
    first, state = saved.step([[0, 1]], [""], [[True, True]], False)
    second, _ = saved.step([[2]], [state[0].numpy().decode("ascii")], [[True]], True)
    print(json.dumps([piece[0].numpy().decode() for piece in (first, second)]))
    """
    assert run_python(code, exported(small, tmp_path)) == ["a", "é"]


def test_a_decoder_survives_pickle():
    decoder = StreamingDecoder(BytePairTokenizer({"a": 0, "b": 1}, []))
    assert pickle.loads(pickle.dumps(decoder)).stream().push([1, 0]) == "ba"


@cache
def with_stops(stops, has_byte_tokens):
    if has_byte_tokens:
        tokenizer = real_tokenizers.core("llama2").replace(add_special_tokens=False)
    else:
        tokenizer = pairs.made_up([("a", "b"), ("ab", "c")])[0].core
    return StreamingDecoder(tokenizer, stop=stops)


@pytest.mark.parametrize("has_byte_tokens", [False, True])
@settings(max_examples=30)
@given(st.text("abc.\n日𓀀", max_size=12), st.integers(1, 4))
def test_a_text_ends_before_its_first_stop_string(has_byte_tokens, text, size):
    stops = ("abc", "b.", "\n\n", "日𓀀", "cabca")
    decoder = with_stops(stops, has_byte_tokens)
    ids, stream, state, pieces = decoder.core.encode(text), decoder.stream(), "", []
    for end in range(size, len(ids) + size, size):
        pieces.append(stream.push(ids[end - size : end]))
        piece, state = decoder.step(ids[end - size : end], state)
        so_far = decoder.core.decode_bytes(ids[:end])
        assert piece.numpy().decode() == pieces[-1]
        assert (
            stream.stopped
            == bool(decoder.stopped(state))
            == any(s.encode() in so_far for s in stops)
        )
    pieces.append(stream.finish())
    assert decoder.step(tf.zeros(0, tf.int32), state, final=True)[0].numpy().decode() == pieces[-1]
    assert "".join(pieces) == text[: min(text.find(s) if s in text else len(text) for s in stops)]
    assert stream.stopped == any(stop in text for stop in stops)
    assert stream.push(decoder.core.encode("..")) == ".." and not stream.stopped


@pytest.mark.parametrize("stop", ["", ["a", ""], ["x" * 257], [1], "a"])
def test_bad_stop_strings(stop):
    with pytest.raises((ValueError, TypeError), match="^(The )?stop "):
        BytePairTokenizer({"a": 0}, [], end_token="a").core.stream(
            stop=stop, skip_special_tokens=True
        )
