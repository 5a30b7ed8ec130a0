import pytest
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    """As the command line makes it, without pyplot."""
    return Figure(figsize=(8, 5), layout="constrained").add_subplot()


@pytest.fixture
def drawn(ax):
    """The one artist on `ax` whose label starts with the given words."""

    def find(label):
        every = [*ax.get_children(), *ax.containers]
        (artist,) = [one for one in every if str(one.get_label()).startswith(label)]
        return artist

    return find
