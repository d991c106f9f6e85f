"""`save` and `load`: models by path, whether a file or a sharded model's folder."""

import os
from typing import Any

from localsvm._atomic import expand_user
from localsvm._estimators import can_predict
from localsvm._persistence import Notes, load_with_notes, save_with_notes
from localsvm._sharded import ShardedModel, shards_of
from localsvm._table import DECIMAL_MARKS
from localsvm.errors import ModelFileError


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file that every later release of localsvm opens.

    Parameters
    ----------
    model : estimator
        One of localsvm's, or a `Pipeline` of those and scikit-learn's `StandardScaler`,
        `MinMaxScaler`, `MaxAbsScaler` or `RobustScaler`. Either may be inside a
        `FixedThresholdClassifier` or a `TunedThresholdClassifierCV`; both load as the former.
    path : str or path-like
        Used exactly as given. If saving fails or is interrupted, an existing file stays as it was.

    Raises
    ------
    ModelFileError
        For a model that is not fitted, or of any other kind.
    """
    if isinstance(model, str | os.PathLike):
        raise ModelFileError("The model comes first: save(model, path).")
    if isinstance(model, ShardedModel):
        raise ModelFileError("A sharded model is saved already: copy its folder.")
    save_with_notes(model, path, {})


def load(path: str | os.PathLike[str]) -> Any:
    """Read a saved model. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
        A file that `save` or `localsvm fit` wrote, or a sharded model's folder or URL.

    Returns
    -------
    estimator
        It predicts as the saved one did.

    Raises
    ------
    ModelFileError
        If the file is damaged, foreign or from a newer localsvm.
    """
    return _load_anything(path)[0]


def load_model(path: str | os.PathLike[str]) -> tuple[Any, Notes]:
    """A classifier or a regressor, and the notes on its training data."""
    model, notes = _load_anything(path)
    if not can_predict(model):
        raise ModelFileError(
            f"{path} holds a {type(model).__name__}, not a fitted classifier or regressor"
        )
    if not _are_sound(notes, model.n_features_in_):
        raise ModelFileError("The model file's notes on its training data are damaged")
    return model, notes


def _are_sound(notes: Notes, n_features: int) -> bool:
    """Whether the notes that govern the reading of later files have their types."""
    texts = [notes.get("target") or "", notes.get("encoding") or ""]
    for key in ("missing", "columns"):
        if not isinstance(listed := notes.get(key, []), list):
            return False
        texts += listed
    layouts = [{"first_index": at, "n_columns": n_features, "has_spare": True} for at in (0, 1)]
    return (
        all(isinstance(text, str) for text in texts)
        and notes.get("layout") in (None, *layouts)
        and notes.get("target_mark") in (None, *DECIMAL_MARKS)
    )


def _load_anything(path: str | os.PathLike[str]) -> tuple[Any, Notes]:
    if "://" in os.fspath(path) or expand_user(path).is_dir():
        model = ShardedModel(path)
        return model, shards_of(model).manifest.notes
    return load_with_notes(path)
