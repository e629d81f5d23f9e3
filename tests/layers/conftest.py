import pytest

from tests.support import pairs, real_tokenizers

TEXTS = ["Good film!", "Dreadful, unwatchable.<|endoftext|>", "Très bien 😀", "!"]


@pytest.fixture(scope="session")
def texts():
    return TEXTS


@pytest.fixture(scope="session")
def expected():
    """The reference's GPT-2 ids for `texts`."""
    return pairs.reference_ids(real_tokenizers.reference("gpt2"), TEXTS)
