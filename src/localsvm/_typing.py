"""Short names for the types that all packages share."""

import numpy as np
from numpy.typing import NDArray

# The dtypes matter: the engine is compiled for exactly one in each argument.
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Flags = NDArray[np.bool_]

#: What scikit-learn takes as `random_state`.
Seed = int | np.random.RandomState | None
