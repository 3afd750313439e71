"""Tensor completion, multi-task learning and Tucker compression, on the GPU or the CPU.

Keywords are the flags of the ``modefold`` command. One that is left at ``None`` takes the
library's default, or is chosen by validation.
"""

from . import _native, ops
from ._cells import complete_cells
from ._classifier import MultiTaskClassifier
from ._complete import complete
from ._completion import TensorCompleter
from ._compression import compress, decompress
from ._cp_model import CpModel
from ._imputation import impute, pool
from ._imputer import Imputer
from ._job import devices
from ._regressor import MultiTaskRegressor
from ._table_model import TableModel

__all__ = [
    "CpModel",
    "Imputer",
    "MultiTaskClassifier",
    "MultiTaskRegressor",
    "TableModel",
    "TensorCompleter",
    "complete",
    "complete_cells",
    "compress",
    "decompress",
    "devices",
    "impute",
    "ops",
    "pool",
]
__version__ = _native.VERSION
