from keras_bpe.cli.main import main

raise SystemExit(main())
