"""Writes shards with the small tokenizer."""

import os

from keras_bpe.core.packing import Packer, Packing
from keras_bpe.documents import read_documents
from keras_bpe.documents.skipping import Skipped
from keras_bpe.pipelines.shards.folder import ShardFolder
from keras_bpe.pipelines.shards.writing import fill
from tests.support.packing import save_as, small
from tests.support.processes import ROOT

FORMATS = "tfrecord", "npy"
DATA = ROOT / "tests" / "data"
CORPUS = "in.jsonl"


def save_corpus(documents):
    os.utime(save_as(CORPUS, documents), (0, 0))  # The time of the samples' corpus.


def folder_for(name, format="tfrecord", length=4, rows_per_shard=3, **options):
    tokenizer = small()[0].core
    packing = Packing.of(tokenizer, length, **options)
    return ShardFolder.of(name, [CORPUS], tokenizer, packing, rows_per_shard, format=format)


def write(name, *settings, documents=None, **options):
    folder = folder_for(name, *settings, **options)
    packer = Packer(small()[0].core, folder.packing)
    fill(folder, documents or read_documents(CORPUS), packer, Skipped())
    return name
