import pytest

from tests.releases import CLINIC, CLINIC_SPLITS, publish, select, study_from


@pytest.fixture(scope="session")
def clinic(tmp_path_factory):
    return study_from(CLINIC, tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="session")
def release(clinic):
    return publish(clinic, select(clinic, CLINIC_SPLITS))


@pytest.fixture
def folder(release, tmp_path):
    release.save(tmp_path / "out")
    return tmp_path / "out"


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """A release whose names try to be markup, formulas, terminal codes and CSV syntax."""
    text = r"""
    name = "x"
    target = "<b>t</b>"
    [person]
    one_row_each = true
    [columns."=cmd|' /C calc'!A0"]
    values = ['"><img src=x onerror="document.title=1">', "=1+1", "a,\"b\"\nc\rd", "5-9", "é|ß"]
    [columns."</style><i>"]
    groups = { "{{ 7*7 }}" = ["<iframe>", "@SUM(1)"], "</svg><script>1</script>" = ["None"] }
    [columns."<b>t</b>"]
    values = ["<=50K", "<u>&amp;"]
    """
    study = study_from(text, tmp_path_factory.mktemp("hostile"))
    study = study.model_copy(update={"name": "</title><script>document.title=1</script>\x1b[2J"})
    return publish(study, select(study, [(0, 0, 0), (0, 1, 0), (1, 0, 0)]), release_id="<em>id")
