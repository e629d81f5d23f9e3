from pathlib import Path

from pybind11.setup_helpers import Pybind11Extension
from setuptools import find_packages, setup

README = Path(__file__).with_name("README.md")
KERNEL = Path("keras_bpe/engines/native/kernel")

# Where the kernel does not compile, the installation goes on without the native engine.
kernel = Pybind11Extension(
    "keras_bpe.engines.native._kernel",
    [str(KERNEL / "module.cpp")],
    depends=sorted(map(str, KERNEL.glob("*.h"))),
    cxx_std=17,
    extra_compile_args=["-O3", "-pthread"],
    extra_link_args=["-pthread"],
    optional=True,
)

setup(
    name="keras-bpe",
    version="0.3.0",
    description="Exact, fast byte-pair tokenization as a Keras layer, inside the TensorFlow graph",
    long_description=README.read_text("utf-8"),
    long_description_content_type="text/markdown",
    keywords=["bpe", "keras", "tensorflow", "tokenizer"],
    classifiers=[
        "Development Status :: 4 - Beta",
        "Intended Audience :: Developers",
        "Intended Audience :: Science/Research",
        "Operating System :: POSIX :: Linux",
        "Programming Language :: C++",
        "Programming Language :: Python :: 3",
        "Programming Language :: Python :: 3.11",
        "Topic :: Scientific/Engineering :: Artificial Intelligence",
        "Topic :: Text Processing :: Linguistic",
        "Typing :: Typed",
    ],
    python_requires=">=3.11",
    packages=find_packages(include=["keras_bpe*"]),
    package_data={"keras_bpe": ["py.typed", "spec/unicode16/*.json"]},
    ext_modules=[kernel],
    install_requires=Path(__file__).with_name("requirements.txt").read_text().splitlines(),
    extras_require={
        "arrow": ["pyarrow>=16"],
        "beam": ["apache-beam"],
        "gcs": ["gcsfs"],
        "http": ["aiohttp"],
        "onnx": ["tf2onnx>=1.17"],
        "s3": ["s3fs"],
        "test": [
            "ai-edge-litert",
            "apache-beam[dask]",
            "datasets",
            "deltalake",
            "grain",
            "hypothesis",
            "ipykernel",
            "jax",
            "llguidance",
            "matplotlib",
            "moto[server]",
            "nbclient",
            "onnxruntime",
            "pandas",
            "pyarrow",
            "pydantic",
            "pyftpdlib",
            "pytest>=8",
            "pytest-xdist",
            "s3fs",
            "safetensors",
            "sentencepiece",
            "tf2onnx>=1.17",
            "tiktoken",
            "tokenizers==0.23.3",
            "transformers==5.27.*",
            "unicodedata2==16.0.0",
        ],
        "dev": ["clang-format==23.*", "import-linter", "mypy", "pybind11>=3", "ruff", "setuptools"],
    },
    entry_points={"console_scripts": ["keras-bpe = keras_bpe.cli.main:command"]},
    # The default, `build`, is Bazel's `BUILD` on a file system that ignores case.
    options={"build": {"build_base": ".build_cache"}},
)
