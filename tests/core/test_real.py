"""The core against the reference on every real tokenizer, where no framework can be imported."""

from tests.support import engines, real_tokenizers
from tests.support.processes import WITHOUT_FRAMEWORKS, run_python


def test_ids_spans_and_text(everything):
    engines.require_kernel()
    for name in real_tokenizers.NAMES:
        real_tokenizers.folder(name)
    code = "from tests.core.real import check; print(check(int(sys.argv[1])))"
    assert run_python(WITHOUT_FRAMEWORKS + code, 20_000 if everything else 400) == 13
