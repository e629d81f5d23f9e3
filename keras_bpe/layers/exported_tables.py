"""Lets an export find the hash tables of the graph engine, without making them before."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_bpe.core.setup import Setup


class ExportedTables(tf.Module):
    """A SavedModel must track each table, and looks for them before it traces any function."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(name="tables")
        self._find: Callable[[], list[Any]] = lambda: setup.engines.resources(setup.settings.engine)

    @property
    def made_for_an_export(self) -> None:
        """Only an export reads a module's properties. It then lists what the module tracks."""
        self.tables = self._find()
