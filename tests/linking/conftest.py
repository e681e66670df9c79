import pandas as pd
import pytest

from sociolab import datasets
from sociolab.linking import ProfileLinker
from sociolab.linking.linker import model


@pytest.fixture(scope="session")
def simulated():
    return datasets.load("simulated-profiles", organizations=12, posts=2)


@pytest.fixture
def awkward():
    """Names and bios that are empty, missing, emoji, legal forms, other scripts or regular expressions."""
    names = ["", None, "🎉🎉", "Coop", "Hello Co. Ltd", "AT&T", "Nestlé", "任天堂", "C++ (a|b", "The"]
    rows = [(query, name, name, name, [name], name) for query in names[2:] for name in names]
    columns = ["organization", "handle", "display_name", "description", "posts", "reference"]
    return pd.DataFrame(rows, columns=columns)


@pytest.fixture(scope="session")
def linker(simulated):
    return ProfileLinker().fit(simulated, simulated["label"])


@pytest.fixture(scope="session")
def unseen(simulated):
    """Simulated organizations that ``linker`` was not trained on."""
    others = datasets.load("simulated-profiles", organizations=14, posts=2, random_state=1)
    return others[~others["organization"].isin(simulated["organization"])].reset_index(drop=True)


@pytest.fixture(autouse=True, scope="session")
def small_model():
    """Reduce the training time, because these tests fit about forty linkers."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "TREE_COUNT", model.TREE_COUNT // 4)
        yield
