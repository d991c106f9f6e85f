"""The model file, the specifications of what it holds, and folders on any storage."""

from localsvm._persistence.fields import (
    Field,
    FloatArray,
    IndexArray,
    ListOf,
    Number,
    OrNone,
    Record,
    Spec,
    Value,
    require,
)
from localsvm._persistence.folder import Folder
from localsvm._persistence.format import (
    CALIBRATION,
    FITTED_ENCODER,
    INTERVALS,
    LOADING,
    REGRESSION,
    STAGES,
    predictor_on,
)
from localsvm._persistence.migrations import calibration_in_stages, summarize_local_stage
from localsvm._persistence.model_file import (
    Notes,
    load_with_notes,
    read_model,
    read_values,
    refusing_damage,
    save_with_notes,
    write_model,
)
