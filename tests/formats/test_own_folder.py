"""A changed tokenizer is saved into its model's folder, and the whole folder stays true."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import pytest

from keras_bpe import (
    BytePairTokenizer,
    KerasHubTokenizer,
    Tokenizer,
    prune,
    train,
    transfer_embeddings,
)
from keras_bpe.cli.main import main
from tests.formats import samples
from tests.formats.named_tokens import named_tokens, named_tokens_within
from tests.formats.samples import write
from tests.support import real_tokenizers
from tests.support.downloads import Unavailable
from tests.support.other_references import auto_tokenizer
from tests.support.variants import mostly_in_integration

END, TURN, IMAGE, DROPPED = 300, 301, 302, 299
REAL = ("whisper", "smollm2", "llama2", "qwen3", "gemma3")
CHAT = "{% for m in messages %}<turn>{{ m.content }}<|endoftext|>{% endfor %}"


@pytest.fixture
def old(tmp_path):
    """The tokenizer of the folder `tmp_path`."""
    write(tmp_path / "tokenizer.json", samples.byte_level_json())
    config = {"eos_token": "<|endoftext|>", "additional_special_tokens": ["<turn>", "<image>"]}
    write(tmp_path / "tokenizer_config.json", config)
    return Tokenizer.from_pretrained(tmp_path)


@pytest.fixture
def small(old):
    """It keeps the 256 bytes, so the three special tokens get 256, 257 and 258."""
    return prune(old, ["x"])


def read(path):
    return json.loads(path.read_bytes())


def assert_refused(tokenizer, folder, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(ValueError, match=message):
        tokenizer.save_pretrained(folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_every_kind_of_id_follows_its_token_and_no_other_number_moves(small, tmp_path):
    def config(end, turn, image, *dropped):
        return {
            "vocab_size": 5000,
            "eos_token_id": [end, turn, *dropped],
            "pad_token_id": -1,
            "image_token_index": image,
            "video_token_id": 4000,
            "text_config": {"vocab_size": 5000, "bos_token_id": end},
            "codec_config": {"vocab_size": 2048, "bos_token_id": END},
            "lang_to_id": {"<turn>": turn},
            "label_to_id": {"cat": END},
            "forced_decoder_ids": [[END, turn], [2, None]],
            "suppress_tokens": [*dropped, 5, image],
            "bad_words_ids": [[5, turn], *([5, id] for id in dropped)],
            "sequence_bias": [[[turn], END]],
            "time_step_limit": [END, float("inf")],
        }

    paths = [tmp_path / f"{name}config.json" for name in ("", "generation_", "processor_")]
    for path in paths:
        write(path, config(END, TURN, IMAGE, DROPPED))
    for _ in range(2):  # A second save finds nothing to move.
        small.save_pretrained(tmp_path)
        assert list(map(read, paths)) == [config(256, 257, 258)] * 3


def test_a_token_that_the_model_needs_cannot_go(small, tmp_path):
    write(tmp_path / "config.json", {"text_config": {"decoder_start_token_id": DROPPED}})
    assert_refused(small, tmp_path, r'"decoder_start_token_id" in config.json names .*\(299\)')


def test_ids_that_were_set_with_the_resized_model_are_not_moved_again(small, tmp_path):
    write(tmp_path / "config.json", {"vocab_size": 259, "eos_token_id": 256, "a_token_id": TURN})
    small.save_pretrained(tmp_path)
    assert list(read(tmp_path / "config.json").values()) == [259, 256, 257]


def test_without_the_old_tokenizer_only_roles_say_what_an_id_meant(small, tmp_path):
    (folder := tmp_path / "model").mkdir()
    config = {"eos_token_id": END, "forced_eos_token_id": END}
    write(folder / "config.json", config | {"suppress_tokens": [5], "task_to_id": {"a": TURN}})
    assert_refused(small, folder, "no tokenizer in the folder says.*old tokenizer there first")
    write(folder / "config.json", config | {"suppress_tokens": [5]})
    assert_refused(small, folder, 'what 5 in its "suppress_tokens" stood for')
    write(folder / "config.json", config)
    small.save_pretrained(folder)
    assert read(folder / "config.json") == dict.fromkeys(config, 256)


def test_a_model_saved_into_a_new_folder_keeps_ids_that_fit_the_tokenizer(old, small, tmp_path):
    (folder := tmp_path / "model").mkdir()
    write(folder / "config.json", {"eos_token_id": 256, "image_token_index": IMAGE})
    assert_refused(small, folder, 'what 302 in its "image_token_index" stood for')
    config = {"eos_token_id": END, "pad_token_id": 0, "suppress_tokens": [5]}
    write(folder / "config.json", config)
    old.save_pretrained(folder)
    assert read(folder / "config.json") == config


def test_other_vocabularies_stay_only_while_they_are_true(old, small, tmp_path):
    names = {"vocab.json", "merges.txt", "tokenizer.model", "tekken.json", "word2vec.model"}
    for name in names:
        write(tmp_path / name, "")

    def left_by(tokenizer):
        tokenizer.save_pretrained(tmp_path)
        return names & {path.name for path in tmp_path.iterdir()}

    assert left_by(old) == names
    assert left_by(old.with_special_tokens(["<pad>"])) == names - {"tekken.json"}
    assert left_by(small) == {"word2vec.model"}


def test_a_model_type_that_overrules_any_class_is_refused_for_other_steps(tmp_path):
    write(tmp_path / "config.json", {"model_type": "qwen2"})
    assert_refused(train(["low lower"], 258), tmp_path, "'qwen2'.*Qwen2Tokenizer.*of its own")


def test_a_chat_model_that_allows_no_special_token_still_chats_in_transformers(old, tmp_path):
    old.replace(chat_template=CHAT, allowed_special="none").save_pretrained(tmp_path)
    ids = auto_tokenizer(tmp_path).apply_chat_template([{"role": "user", "content": "a"}])
    assert ids["input_ids"] == [TURN, 64, END]
    assert Tokenizer.from_pretrained(tmp_path).allowed_special == "none"


def test_the_shape_of_rows_comes_back(old, tmp_path):
    options = {"sequence_length": 64, "padding": "longest", "pad_to_multiple_of": 8}
    old.replace(**options).save_pretrained(tmp_path)
    for kind in Tokenizer, BytePairTokenizer:
        assert {name: getattr(kind.from_pretrained(tmp_path), name) for name in options} == options
        assert kind.from_pretrained(tmp_path, sequence_length=None).sequence_length is None
    assert KerasHubTokenizer.from_pretrained(tmp_path).sequence_length is None
    assert len(auto_tokenizer(tmp_path)("x" * 99).input_ids) == 99
    old.save_pretrained(tmp_path)
    assert Tokenizer.from_pretrained(tmp_path).sequence_length is None


@pytest.mark.parametrize(
    "name",
    mostly_in_integration(REAL, quick=["whisper"]),
)
def test_a_real_folder_stays_true(name, tmp_path):
    folder = shutil.copytree(real_tokenizers.folder(name), tmp_path / name)
    if name == "gemma3":
        ids = {"eos_token_id": [1, 106], "text_config": {"image_token_id": 262144}}
        write(folder / "config.json", ids)
    elif name == "qwen3":
        write(folder / "config.json", {"model_type": "qwen2", "eos_token_id": 151645})
    named = named_tokens(folder, auto_tokenizer(folder))
    ours = prune(Tokenizer.from_pretrained(folder, allowed_special="all"), samples.SENTENCES)
    ours.save_pretrained(folder)
    theirs, texts = auto_tokenizer(folder), samples.hard_texts()
    assert theirs(texts).input_ids == ours.encode_batch(texts).to_list()
    assert len(theirs) == ours.vocabulary_size()
    assert named_tokens(folder, theirs).items() >= named_tokens_within(named, theirs).items()
    assert Tokenizer.from_pretrained(folder).end_token_ids == ours.end_token_ids


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-tiny"]
)
def test_a_pruned_and_extended_model_generates_what_it_did(name, tmp_path):
    torch = pytest.importorskip("torch")
    import transformers

    try:
        files = ["*.json", "*.txt", "model.safetensors"]
        snapshot = huggingface_hub.snapshot_download(name, allow_patterns=files)
    except OSError as error:
        raise Unavailable(f"{name} cannot be downloaded: {error}") from error
    folder, prompt = shutil.copytree(snapshot, tmp_path / "model"), "The capital of France is"
    hears = "whisper" in name
    kind = transformers.AutoModelForSpeechSeq2Seq if hears else transformers.AutoModelForCausalLM

    def generated():
        model, tokenizer = kind.from_pretrained(folder, dtype="float32"), auto_tokenizer(folder)
        inputs = tokenizer(prompt, return_tensors="pt")
        if hears:
            processor = transformers.AutoProcessor.from_pretrained(folder)
            silence = processor([0.0] * 16000, sampling_rate=16000, return_tensors="pt")
            inputs = {**silence, "language": "en", "task": "transcribe"}
        ids = model.generate(**inputs, max_new_tokens=8, do_sample=False)[0]
        return model, tokenizer.decode(ids)

    (model, expected), named = generated(), named_tokens(folder, auto_tokenizer(folder))
    old = Tokenizer.from_pretrained(folder, allowed_special="all")
    new = prune(old, [expected, *samples.SENTENCES]).with_tokens(["kmalloc"])
    rows = transfer_embeddings(model.get_input_embeddings().weight, old, new)
    model.resize_token_embeddings(len(rows))
    model.get_input_embeddings().weight.data.copy_(torch.from_numpy(rows))
    model.save_pretrained(folder)
    new.save_pretrained(folder)

    theirs = auto_tokenizer(folder)
    assert expected.strip() and generated()[1] == expected
    assert theirs("a kmalloc").input_ids == new.encode("a kmalloc")
    assert len(theirs) == len(rows) < 3000
    # transformers itself moves the settings for generating out of config.json.
    after, before = named_tokens(folder, theirs), named_tokens_within(named, theirs)
    moved = {(file, key) for file, key in before.keys() - after.keys() if file == "config.json"}
    assert all(after[place] == before[place] for place in before.keys() - moved)
    assert not (folder / "vocab.json").exists() and not (folder / "merges.txt").exists()


@pytest.mark.parametrize(("command", "flags"), [("encode", ["--file"]), ("count", [])])
def test_a_saved_length_cuts_no_text_of_a_command(command, flags, old, tmp_path, capsys):
    text, printed = write(tmp_path / "text.txt", "x" * 99), []
    for length in None, 8:
        old.replace(sequence_length=length).save_pretrained(tmp_path)
        assert main([command, str(tmp_path), *flags, str(text)]) == 0
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1] != ""


def _tokenizer_of(*tokens):
    vocabulary = {token: id for id, token in enumerate([*tokens, "<end>"])}
    return Tokenizer(vocabulary, [], unsplittable_tokens=["<end>"], end_token="<end>")


def _model_folder(folder):
    """The config is as a model that stays in memory writes it, each time."""
    if not folder.exists():
        _tokenizer_of(*"abcd").save_pretrained(folder)
    config = {"eos_token_id": 4, "suppress_tokens": [0, 3]}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def _ids_in_config(folder):
    return list(json.loads((folder / "config.json").read_text()).values())


def test_a_model_that_writes_its_old_ids_again_has_them_renumbered_again(tmp_path):
    for tokens, expected in ("bcd", [3, [2]]), ("bcd", [3, [2]]), ("d", [1, [0]]), ("d", [1, [0]]):
        _tokenizer_of(*tokens).save_pretrained(folder := _model_folder(tmp_path / "a"))
        assert _ids_in_config(folder) == expected
    _tokenizer_of("d").save_pretrained(folder)
    assert _ids_in_config(folder) == expected


def test_links_are_replaced_and_the_hubs_cache_is_refused(tmp_path):
    cached = _model_folder(tmp_path / "models--a--b" / "snapshots" / "draft")
    cached = cached.rename(cached.with_name("0" * 40))
    before = {path.name: path.read_bytes() for path in cached.iterdir()}
    (copy := tmp_path / "copy").mkdir()
    for name in before:
        (copy / name).symlink_to(cached / name)
    _tokenizer_of("d").save_pretrained(copy)
    with pytest.raises(PermissionError, match="Hugging Face's cache"):
        _tokenizer_of("d").save_pretrained(cached)
    assert _ids_in_config(copy) == [1, [0]]
    assert {path.name: path.read_bytes() for path in cached.iterdir()} == before


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_saving_again_completes_an_interrupted_save(renames, tmp_path):
    folder, rename, left = _model_folder(tmp_path / "a"), Path.replace, iter(range(renames))

    def interrupted(source, target):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return rename(source, target)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", interrupted)
        _tokenizer_of(*"cd").save_pretrained(folder)
    with pytest.raises(ValueError, match="interrupted"):
        Tokenizer.from_pretrained(folder)
    _tokenizer_of(*"cd").save_pretrained(folder)
    assert _ids_in_config(folder) == [2, [1]]
    assert not list(folder.glob(".*")) + list(folder.glob("*.unfinished"))


def test_a_damaged_config_or_a_lone_vocabulary_is_left_alone(tmp_path):
    (_model_folder(tmp_path / "a") / "generation_config.json").write_text('{"eos_token_id": 4,}')
    with pytest.raises(ValueError, match="generation_config.json is not valid JSON"):
        _tokenizer_of("d").save_pretrained(tmp_path / "a")
    (tmp_path / "vocab.json").write_text('{"cat": 0}')
    with pytest.raises(FileExistsError, match="may be its only copy"):
        _tokenizer_of("d").save_pretrained(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "vocab.json"]
