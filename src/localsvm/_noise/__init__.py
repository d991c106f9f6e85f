"""The filters that find wrong labels."""

from localsvm._noise.benefit import MIN_BENEFIT_ROWS
from localsvm._noise.filters import BaseFilter, FaLKFilter, KNNSVMFilter
from localsvm._noise.neighbors import NO_ROW
