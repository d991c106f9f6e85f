"""Every public function, class and method describes itself and each of its arguments."""

import inspect
import re

import pytest

from tests.files.test_released_interface import public_objects

PUBLIC = dict(public_objects())


@pytest.mark.parametrize("name", PUBLIC)
def test_each_argument_has_a_numpydoc_entry(name):
    member = PUBLIC[name]
    doc = inspect.getdoc(member)
    assert doc
    if not callable(member) or name.startswith("localsvm.errors"):
        return
    section = re.search(r"^Parameters\n-+\n(.*?)(?=^\w+\n---|\Z)", doc, re.MULTILINE | re.DOTALL)
    entries = re.findall(r"^(\w[\w, ]*?) :.*\n +\S", section[1] if section else "", re.MULTILINE)
    described = {argument for entry in entries for argument in entry.split(", ")}
    assert described == set(inspect.signature(member).parameters) - {"self"}
