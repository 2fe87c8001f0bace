"""The ``gramstream`` command."""
