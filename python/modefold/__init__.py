"""Tensor completion, multi-task learning and Tucker compression, on the GPU or the CPU.

Keywords are the flags of the ``modefold`` command. One that is left at ``None`` takes the
library's default, or is chosen by validation.
"""

from . import _native, ops
from ._cells import complete_cells
from ._classifier import MultiTaskClassifier
from ._completion import TensorCompleter, complete
from ._compression import compress, decompress
from ._imputer import Imputer
from ._job import devices
from ._regressor import MultiTaskRegressor

__all__ = [
    "Imputer",
    "MultiTaskClassifier",
    "MultiTaskRegressor",
    "TensorCompleter",
    "complete",
    "complete_cells",
    "compress",
    "decompress",
    "devices",
    "ops",
]
__version__ = _native.VERSION
