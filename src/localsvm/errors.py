"""The errors that localsvm raises for bad input. All are `ValueError`s."""

__all__ = ["InputError", "ModelFileError", "RuleError"]


class InputError(ValueError):
    """Data or an argument that cannot be used as it is."""


class RuleError(ValueError):
    """Rule text that does not parse, or does not fit the table."""


class ModelFileError(ValueError):
    """A model that cannot be saved, or a model file that is damaged or too new."""
