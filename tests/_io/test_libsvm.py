import tracemalloc

import pytest

from localsvm import read_table
from localsvm._io import source
from localsvm._io.opening import open_file
from localsvm._io.training_file import read_training
from localsvm.errors import InputError
from tests._io.tables import write


@pytest.mark.parametrize("row", ["1,5 3:1", "1,5,12 qid:1 3:1", "1, 5 3:1", "-1,+1 3:1", "1,5"])
@pytest.mark.parametrize("n_above", [0, 1, 30])
def test_multi_label_rows_are_refused_by_name(tmp_path, monkeypatch, row, n_above):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 50)
    path = write(tmp_path, "1 1:0.5\n" * n_above + f"{row}\n2 2:1\n")
    for read in (read_training, read_table):
        with pytest.raises(InputError, match=f"line {n_above + 1}: .* multi-label"):
            read(path)


def test_a_comma_in_a_comment_is_no_list_of_labels(tmp_path):
    data = read_training(write(tmp_path, "# 1,5 3:1\n1 1:2 # 1,5\n2#a,b\n"))
    assert data.y.tolist() == [1, 2]


@pytest.mark.parametrize("text", ["1,5\n2,6\n", "1,01.02.2024 10:30\n2,02.02.2024 11:30\n"])
def test_numbers_between_commas_are_a_table(tmp_path, text):
    assert open_file(write(tmp_path, text)).format == "CSV"


def test_memory_does_not_grow_with_the_highest_index(tmp_path):
    read_training(write(tmp_path, "0 1:1\n"))  # Imports are not to be counted.
    path = write(tmp_path, f"0 1:0.5 99893109:2\n1 {2**31 - 1}:3\n")
    tracemalloc.start()
    try:
        X = read_training(path).X
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (X.indices.tolist(), X.data.tolist()) == ([0, 99893108, 2**31 - 2], [0.5, 2, 3])
    assert peak < 20e6
