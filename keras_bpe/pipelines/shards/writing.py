"""Fills a folder of shards on one machine, going on from where an earlier run stopped."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

import numpy as np
from tqdm import tqdm

from keras_bpe.documents.batches import batches
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.pipelines.rows import Packer
from keras_bpe.pipelines.shards.folder import Progress, ShardFolder


def write_shards(
    documents: Iterable[bytes], tokenizer: BytePairTokenizer, folder: ShardFolder
) -> None:
    if (progress := folder.open()) is None:
        return
    shards, count, tokens = progress
    packer = Packer(tokenizer, folder.packing)
    parts: dict[int, list[np.ndarray]] = defaultdict(list)
    with tqdm(desc="Packing", unit=" tokens", unit_scale=True, initial=tokens, disable=None) as bar:
        for batch in batches(islice(documents, count, None)):
            run = packer.run(batch).numpy()
            for index, part in folder.share_out(run, tokens):
                if index >= shards:
                    parts[index].append(part)
            while tokens + len(run) > (shards + 1) * folder.shard_tokens:
                folder.write(shards, parts.pop(shards))
                shards += 1
                folder.save(Progress(shards, count, tokens))
            count, tokens = count + len(batch), tokens + len(run)
            bar.update(len(run))
    if parts:
        folder.write(shards, parts[shards])
    folder.finish(count, tokens)
