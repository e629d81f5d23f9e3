workspace(name = "keras_bpe_workspace")
