from keras_bpe.cli.main import command

raise SystemExit(command())
