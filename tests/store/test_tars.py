import io
import tarfile

import numpy as np
import pytest
import webdataset

from clipkiln.store import tars


def written_by_webdataset(key, members):
    buffer = io.BytesIO()
    with webdataset.TarWriter(buffer, user="", group="", encoder=False, mtime=0) as writer:
        writer.write({"__key__": key, **members})
        length = writer.tarstream.offset
    return buffer.getvalue()[:length]


@pytest.mark.parametrize("key", ["0f3a9c_0001", "k" * 90, "k" * 120, "clé"])
def test_entries_are_those_of_webdatasets_writer(key):
    rng = np.random.default_rng(0)
    sizes = [0, 1, 511, 512, 513, 70_000, *rng.integers(0, 5000, 20)]
    members = {f"{number:03}.jpg": rng.bytes(size) for number, size in enumerate(sizes)}
    members = {"txt": b"a cat", "_own": b"x", "input.npy": b"12", "latents.npy": b"3", **members}
    assert b"".join(tars.sample_pieces(key, members)) == written_by_webdataset(key, members)


@pytest.mark.parametrize("size", [8**11 - 1, 8**11])
def test_a_header_holds_a_huge_size(size):
    with tarfile.open(fileobj=io.BytesIO(tars._header("a.npy", size))) as archive:
        assert archive.next().size == size
