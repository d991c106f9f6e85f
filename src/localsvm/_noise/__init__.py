"""The filters that find wrong labels."""

from localsvm._noise.benefit import FEWEST_ROWS, measure_benefit
from localsvm._noise.filters import BaseFilter, FaLKFilter, KNNSVMFilter
from localsvm._noise.inquiry import Inquiry
from localsvm._noise.neighbors import NO_ROW, nearest_unlike_neighbors

__all__ = [
    "FEWEST_ROWS",
    "NO_ROW",
    "BaseFilter",
    "FaLKFilter",
    "Inquiry",
    "KNNSVMFilter",
    "measure_benefit",
    "nearest_unlike_neighbors",
]
