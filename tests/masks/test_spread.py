import numpy as np
import pytest
from scipy import ndimage

from arrowseg.masks.runs import GRID, Runs

SHAPES = [(1, 1), (5, 7), (16, 16), (33, 100), (250, 17), (0, 0)]


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(0)
    return [rng.random(shape) < share for shape in SHAPES for share in (0, 0.1, 0.5, 1)]


def test_regions_are_counted_as_scipy_does(arrays):
    expected = [ndimage.label(array, np.ones((3, 3)))[1] for array in arrays]
    assert Runs.from_arrays(arrays).region_counts().tolist() == expected


def test_each_pixel_is_counted_in_its_cell_and_group(arrays):
    groups, expected = np.arange(len(arrays)) % 3, np.zeros((3, GRID, GRID), int)
    for group, array in zip(groups, arrays, strict=True):
        y, x = array.nonzero()
        np.add.at(expected[group], (y * GRID // array.shape[0], x * GRID // array.shape[1]), 1)
    assert np.array_equal(Runs.from_arrays(arrays).spread(groups), expected)


@pytest.mark.parametrize("group", [-1, 1])
def test_a_group_that_cannot_be_is_refused(group):
    with pytest.raises(IndexError):
        Runs.from_arrays([np.ones((2, 2))]).spread(np.array([group]))
