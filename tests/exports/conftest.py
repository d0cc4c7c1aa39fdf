"""One dataset of each kind that trainers take. The tests never change them."""

import pytest
from trainers import sources

import clipkiln


@pytest.fixture(scope="session")
def dataset_of(prefect_url, tmp_path_factory):
    """Builds the dataset that a function in trainers/sources.py describes, once."""
    built = {}

    def dataset_of(kind):
        if kind not in built:
            folder = tmp_path_factory.mktemp(kind)
            clipkiln.build(output=folder / "ds", workers=1, **getattr(sources, kind)(folder))
            built[kind] = folder / "ds"
        return built[kind]

    return dataset_of


@pytest.fixture
def captioned(dataset_of):
    return dataset_of("captioned")
