import pytest

from localsvm._core import climb


@pytest.mark.parametrize(("max_steps", "end"), [(None, 7), (3, 3)])
def test_a_climb_ends_on_the_top_or_after_its_steps(max_steps, end):
    def beats(rival, best):
        return abs(rival - 7) < abs(best - 7)

    assert climb(0, lambda at: [at - 1, at + 1], beats, max_steps) == end
