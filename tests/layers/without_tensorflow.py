"""Run by test_keras_hub.py: trains and generates with keras-hub and Grain, and no TensorFlow."""

import json
import sys

sys.modules["tensorflow"] = sys.modules["tensorflow_text"] = None

import grain  # noqa: E402
from keras_hub import models  # noqa: E402

import keras_bpe  # noqa: E402

tokenizer = keras_bpe.KerasHubTokenizer.from_pretrained(sys.argv[1])
preprocessor = models.GPT2CausalLMPreprocessor(tokenizer, sequence_length=8)
texts = json.loads(sys.argv[2])
batches = grain.MapDataset.source(texts).map(preprocessor).batch(2).to_iter_dataset()
model = models.GPT2CausalLM(models.GPT2Backbone(50257, 1, 1, 4, 4, max_sequence_length=8))
model.fit(batches, verbose=0)
model.preprocessor = preprocessor
print(json.dumps([next(iter(batches))[0]["token_ids"].tolist(), model.generate(texts)]))
