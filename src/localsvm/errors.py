"""The errors and warnings that localsvm raises.

The errors are for bad input, and all are `ValueError`s. The warnings are `UserWarning`s: filter
them by class, as in `warnings.simplefilter("ignore", UnseenCategoryWarning)`.
"""

__all__ = [
    "ClusterWarning",
    "DataWarning",
    "GuaranteeWarning",
    "InputError",
    "LocalSVMError",
    "ModelFileError",
    "RuleError",
    "RuleWarning",
    "UnseenCategoryWarning",
]


class LocalSVMError(ValueError):
    """The base class of localsvm's errors."""


class InputError(LocalSVMError):
    """Data or an argument that cannot be used as it is."""


class RuleError(LocalSVMError):
    """Rule text that does not parse, or does not fit the table."""


class ModelFileError(LocalSVMError):
    """A model that cannot be saved, or a model file that is damaged or too new."""


class DataWarning(UserWarning):
    """The base class of warnings about the data: it was used, but perhaps not as it was meant."""


class UnseenCategoryWarning(DataWarning):
    """A column holds a category that training did not see."""


class UselessColumnWarning(DataWarning):
    """A column is left out because it is constant or empty. Not public."""


class ReadAsCategoriesWarning(DataWarning):
    """A column looks like numbers or dates, but is read as categories. Not public."""


class RuleWarning(UserWarning):
    """A rule that is valid but probably a mistake, such as one that matches no row."""


class GuaranteeWarning(UserWarning):
    """The limit `tau` is not guaranteed, or too few rows set it to allow any override."""


class ClusterWarning(UserWarning):
    """The cluster is not ready for work."""
