"""Fills a folder of shards on one machine, going on from where an earlier run stopped."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

import numpy as np
from tqdm import tqdm

from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.documents.batches import batches
from keras_bpe.pipelines.rows import Packer
from keras_bpe.pipelines.shards.folder import Progress, ShardFolder


def write_shards(documents: Iterable[bytes], tokenizer: Tokenizer, folder: ShardFolder) -> None:
    if (progress := folder.open()) is None:
        return
    shards, count, tokens = progress
    packer = Packer(tokenizer, folder.packing)
    parts: dict[int, list[np.ndarray]] = defaultdict(list)
    with tqdm(desc="Packing", unit=" tokens", unit_scale=True, initial=tokens, disable=None) as bar:
        for batch in batches(islice(documents, count, None)):
            stream = packer.stream(batch).numpy()
            for index, part in folder.share_out(stream, tokens):
                if index >= shards:
                    parts[index].append(part)
            while tokens + len(stream) > (shards + 1) * folder.shard_tokens:
                folder.write(shards, parts.pop(shards))
                shards += 1
                folder.save(Progress(shards, count, tokens))
            count, tokens = count + len(batch), tokens + len(stream)
            bar.update(len(stream))
    if parts:
        folder.write(shards, parts[shards])
    folder.finish(count, tokens)
