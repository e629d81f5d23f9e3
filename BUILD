# Dependencies come from the `python3` on PATH: activate an environment that has ".[test]", then
#   bazel test //:all
#   bazel run //:keras-bpe -- encode openai-community/gpt2 "Hello world"

py_library(
    name = "library",
    srcs = glob(["keras_bpe/**/*.py"]),
    # The native kernel is there after `pip install -e .`, and its tests skip without it.
    data = ["keras_bpe/py.typed"] + glob([
        "keras_bpe/**/*.json",
        "keras_bpe/**/*.so",
    ]),
    visibility = ["//visibility:public"],
)

# Bazel starts a script, not an entry point, so each entry point gets one.
[
    genrule(
        name = name + "_script",
        outs = [name + "_main.py"],
        cmd = "echo 'from %s import %s as main; raise SystemExit(main())' > $@" % (module, function),
    )
    for name, module, function in [
        ("command", "keras_bpe.cli.main", "command"),
        ("pytest", "pytest", "main"),
    ]
]

py_binary(
    name = "keras-bpe",
    srcs = ["command_main.py"],
    legacy_create_init = False,
    main = "command_main.py",
    visibility = ["//visibility:public"],
    deps = [":library"],
)

# Bazel runs the quick tests. The files left out have none, which pytest counts as a failure.
TEST_FILES = glob(
    ["tests/**/test_*.py"],
    exclude = [
        "tests/layers/test_other_backends.py",
        "tests/pipelines/test_distributed.py",
        "tests/test_fine_tuning_examples.py",
        "tests/test_installs.py",
    ],
)

py_library(
    name = "test_support",
    testonly = True,
    srcs = glob(
        ["tests/**/*.py"],
        exclude = TEST_FILES,
    ),
    data = ["pyproject.toml"] + glob([
        "*.md",
        "benchmarks/**/*.py",
        "docs/**",
        "examples/**",
        "notebooks/*.ipynb",
        "tests/data/**",
    ]),
    deps = [":library"],
)

# One target for each folder or file directly under tests/, such as //:formats_test.
[
    py_test(
        name = part.removeprefix("test_").removesuffix(".py") + "_test",
        size = "large",
        srcs = ["pytest_main.py"] + [path for path in TEST_FILES if path.split("/")[1] == part],
        args = ["tests/" + part],
        # Real vocabularies and corpora are downloaded once, into the user's cache.
        env_inherit = [
            "HOME",
            "KERAS_BPE_TEST_CACHE",
            "PATH",
        ],
        legacy_create_init = False,
        main = "pytest_main.py",
        tags = ["no-sandbox"],
        deps = [":test_support"],
    )
    for part in {path.split("/")[1]: None for path in TEST_FILES}
]
