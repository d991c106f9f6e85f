import re

import pytest
from sklearn.datasets import make_moons
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.svm import SVC

from localsvm import compare
from localsvm.errors import InputError
from localsvm.report import write_comparison

X, Y = make_moons(100, noise=0.1, random_state=0)


def page_of(result, folder):
    write_comparison(result, folder / "page.html")
    return (folder / "page.html").read_text(encoding="utf-8")


def test_the_page_has_the_scores_and_a_dot_for_each_fold(tmp_path):
    result = compare({"svm": SVC(), "majority": DummyClassifier()}, X, Y, cv=4)
    page = page_of(result, tmp_path)
    assert f"{result.means['svm']['accuracy']:.2%}" in page
    assert "svm beats majority" in page
    dots = [float(place) for place in re.findall(r'<circle cx="([\d.]+)%"', page)]
    zero = float(re.search(r'<line x1="([\d.]+)%"', page)[1])
    assert len(dots) == 4 + 1
    assert 0 < min(dots) <= max(dots) < zero < 100


def test_names_and_failures_stay_text(tmp_path):
    models = {"<b>svm": SVC(), "<b>twin": SVC(), "broken": SVC(kernel="<b>")}
    with pytest.warns(FitFailedWarning):
        survey = compare(models, {"<b>moons": X}, {"<b>moons": Y}, cv=2)
    for result in survey, survey.comparisons["<b>moons"]:
        page = page_of(result, tmp_path)
        assert "<b>" not in page
        assert "&lt;b&gt;twin" in page
        assert "broken failed on 2 of 2 folds" in page


def test_one_model_on_one_fold(tmp_path):
    page = page_of(compare({"svm": SVC()}, X, Y, cv=[(range(70), range(70, 100))]), tmp_path)
    assert "1 given fold of" in page
    assert "<svg" not in page


def test_only_a_comparison_is_written(tmp_path):
    with pytest.raises(InputError, match="result of compare"):
        write_comparison(SVC(), tmp_path / "page.html")
