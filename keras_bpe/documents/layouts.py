"""Folders that other programs manage, in which not every file belongs to the data."""

import os
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from keras_bpe.documents.files import CorpusFile
from keras_bpe.documents.options import format_by_name

# What shows that a folder is such a table, and how to get at its present rows.
_TABLES = {
    "_delta_log": ("Delta", "deltalake.DeltaTable(path).to_pyarrow_table()"),
    ".hoodie": ("Hudi", "a snapshot query"),
    "metadata/*.metadata.json": ("Iceberg", "table.scan().to_arrow()"),
}
_DEEPEST_PARTITION = 4


def data_files(files: list[CorpusFile], holds: Callable[[str, str], bool]) -> list[CorpusFile]:
    """Of the files in a folder or a glob, those that hold its data. Refuses if that is unclear.

    `holds` tells whether a folder has an entry that matches a pattern.
    """
    for folder in sorted(set(_around_parquet(files))):
        for sign, (kind, way_on) in _TABLES.items():
            if holds(folder, sign):
                raise ValueError(
                    f"{folder} is a {kind} table, whose files also hold deleted and outdated rows. "
                    f"Pass its present rows, as from {way_on}, or write them to plain Parquet."
                )
    names = {file.location for file in files}
    for file in files:
        if file.name == "dataset_dict.json":
            folder = os.path.dirname(file.location)
            raise ValueError(f"{folder} holds the splits of a dataset. Name the folder of one.")

    def is_data(file: CorpusFile) -> bool:
        """`save_to_disk` writes two notes beside its data, and a later `map` adds its cache."""
        folder = file.location.removesuffix(file.name)
        is_saved_dataset = {f"{folder}state.json", f"{folder}dataset_info.json"} <= names
        return not is_saved_dataset or fnmatchcase(file.name, "data-*.arrow")

    return list(filter(is_data, files))


def _around_parquet(files: list[CorpusFile]) -> Iterator[str]:
    """The folders of Parquet files, and those that they may be partitions of."""
    parquet = (file.location for file in files if format_by_name(file.name) == "parquet")
    for folder in set(map(os.path.dirname, parquet)):
        folder = folder if "://" in folder else os.path.abspath(folder)
        for _ in range(_DEEPEST_PARTITION + 1):
            yield folder
            if "/" not in folder.rpartition("://")[2]:
                break
            folder = folder.rpartition("/")[0]
