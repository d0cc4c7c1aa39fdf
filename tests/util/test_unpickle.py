import collections
import fractions
import io
import os
import pickle

import numpy as np
import pytest
import torch

from clipkiln.errors import BadInput
from clipkiln.util.unpickle import loads

PROTOCOLS = range(pickle.HIGHEST_PROTOCOL + 1)
GRID = np.arange(6).reshape(2, 3)
ARRAYS = [
    *(GRID.astype(code) for code in ("<f4", ">f8", "<f2", "u1", ">i2", "?", "c8", "U3", "S2")),
    *(GRID.T, GRID[:, ::2], np.empty((0, 4)), np.array(2.5), np.float32(1.5), np.str_("é")),
    np.arange(24).reshape(2, 3, 4).transpose(1, 2, 0),
]


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def torch_save(value, **options):
    stream = io.BytesIO()
    torch.save(value, stream, **options)
    return stream.getvalue()


TORCH_WRITERS = [
    pickle.dumps,
    lambda value: pickle.dumps(value, 2),
    torch_save,
    lambda value: torch_save(value, _use_new_zipfile_serialization=False),
]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_plain_data(protocol):
    value = ("./vidé", 7, [b"\xff\xd8", b"", bytearray(b"\x80")], {1: {2.5}}, frozenset([1j]), None)
    value += (collections.OrderedDict(a=True),)
    assert loads(pickle.dumps(value, protocol)) == value


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_arrays_and_scalars(protocol):
    data = pickle.dumps(ARRAYS, protocol)
    for found, expected in zip(loads(data), pickle.loads(data), strict=True):
        assert type(found) is type(expected)
        np.testing.assert_array_equal(found, expected, strict=True)


def test_numpy_1_module_names():
    data = pickle.dumps(GRID, 2).replace(b"numpy._core", b"numpy.core")
    np.testing.assert_array_equal(loads(data), GRID)


def test_python_2_strings_and_arrays():
    assert loads(b"\x80\x02U\x03./aK\x07]U\x02\xff\xd8a\x87.") == (b"./a", 7, [b"\xff\xd8"])
    array = (
        b"\x80\x02cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x02\x85cnumpy\ndtype\nU\x02u2K\x00K\x01\x87R"
        b"(K\x03U\x01>NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89U\x04\x00\x01\x01\xfftb."
    )
    assert loads(array).tolist() == [1, 511]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("write", TORCH_WRITERS)
def test_tensors_become_arrays(write):
    grid = torch.arange(12.0).view(3, 4)
    value = {"a": [grid[1:].T, grid.bfloat16(), grid.long(), torch.nn.Parameter(grid)]}
    for found, expected in zip(loads(write(value))["a"], value["a"], strict=True):
        assert isinstance(found, np.ndarray)
        assert found.tolist() == expected.tolist()


@pytest.mark.parametrize("write", TORCH_WRITERS)
def test_a_call_is_named_and_never_made(write, tmp_path):
    with pytest.raises(BadInput, match="mkdir") as caught:
        loads(write([1, Call(os.mkdir, (str(tmp_path / "made"),))]))
    assert caught.value.reason == "unsafe_pickle"
    assert not (tmp_path / "made").exists()


def test_a_pickle_nested_in_a_storage_is_checked_too(tmp_path):
    inner = TORCH_WRITERS[3](Call(os.mkdir, (str(tmp_path / "made"),)))
    with pytest.raises(BadInput, match="mkdir"):
        loads(pickle.dumps(Call(torch.storage._load_from_bytes, (inner,))))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (fractions.Fraction(1, 2), "fractions.Fraction"),
        (np.array([{}, 1], object), "O8"),
        (np.zeros(2, [("a", object)]), "V8"),
    ],
)
def test_other_objects_are_refused_by_name(value, name):
    with pytest.raises(BadInput, match=name):
        loads(pickle.dumps(value))


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_damage_is_bad_input(protocol):
    data = pickle.dumps({"a": GRID, "b": [b"x", np.float32(1)]}, protocol)
    for end in range(len(data)):
        with pytest.raises(BadInput):
            loads(data[:end])


def test_a_cut_torch_file_is_bad_input():
    with pytest.raises(BadInput, match="damaged or cut short"):
        loads(torch_save(torch.ones(50))[:-40])
