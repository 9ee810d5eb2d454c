"""The page as Chromium shows it."""

import json
import shutil
from fractions import Fraction

import numpy as np
import pytest

from dpparty.privacy.noise import add_noise
from dpparty.release.report import render_report
from dpparty.release.summary import noise_share
from tests.releases import CLINIC, CLINIC_SPLITS, publish, select, study_from

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a release's page, which must ask for nothing else and log no error."""
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))

    def open_page(release):
        release.save(tmp_path / "out")
        page.goto((tmp_path / "out" / "report.html").as_uri())
        assert (requests, errors) == ([page.url], [])
        for width in (390, 1200):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield open_page
    page.close()


def test_the_page_shows_the_promise_the_counts_and_the_signers(show, release):
    page = show(release)
    assert "one row at only one of the owners" in page.inner_text("#promise")
    assert "73.1%" in page.inner_text("#promise")
    assert "from 40" in page.inner_text("#cut") and "ward" in page.inner_text("#cut")
    assert "Counts 40.0%" in page.inner_text("#budget")
    assert "This page is not signed" in page.inner_text("#signers")
    assert all(signer.fingerprint in page.inner_text("#signers") for signer in release.signers)
    largest = release.noisy[release.noisy.sum(axis=1).argmax()]
    assert page.locator("#cells td.number").all_inner_texts()[:2] == list(map(str, largest))

    panel = page.locator(".panel", has_text="{Female}")
    answers = [
        release.count(sex=s, outcome=o) for s in ("Female", "Male") for o in ("well", "back")
    ]
    assert panel.locator("text").all_text_contents() == [f"{a.estimate:,}" for a in answers]
    assert f"± {answers[0].high - answers[0].estimate}" in panel.inner_text()
    widths = np.array([bar.bounding_box()["width"] for bar in panel.locator("rect").all()])
    counts = np.array([answer.estimate for answer in answers])
    assert widths / widths.max() == pytest.approx(counts / counts.max(), abs=0.01)


def test_markup_in_names_stays_text(show, hostile):
    page = show(hostile)
    assert page.title().startswith("</title><script>")
    assert page.locator("script, img, iframe, u, em, i:not(.key), b b").count() == 0
    text = page.inner_text("main")
    for name in ('"><img src=x', "</svg><script>", "{{ 7*7 }}", "<u>&amp;", "<em>id", "<b>t</b>"):
        assert name in text


def test_a_huge_release_makes_a_small_page_that_says_what_it_leaves_out(show, tmp_path):
    groups = "\n".join(f'{"Long" * 20}{n} = ["{n}a", "{n}b"]' for n in range(300))
    text = CLINIC.replace('["well", "back"]', json.dumps([f"class {n}" for n in range(20)]))
    study = study_from(f"{text}\n[columns.town.groups]\n{groups}", tmp_path)
    release = publish(study, select(study, [(5, 0, 0), (1, 0, 0)]))
    page = show(release)
    assert "288 smaller groups not shown" in page.inner_text("#distributions")
    assert "6 largest of 20 classes" in page.inner_text("#distributions")
    assert len(page.content()) < 200_000


@pytest.mark.parametrize("epsilon", [Fraction(1, 1000), Fraction(10**6)])
@pytest.mark.parametrize("count", [-3, 0])
@pytest.mark.parametrize("splits", [[], CLINIC_SPLITS])
def test_empty_tables_and_extreme_budgets_render(clinic, epsilon, count, splits):
    selection = select(clinic, splits, epsilon)
    page = render_report(publish(clinic, selection, np.full((selection.cut.cells, 2), count)))
    assert "nan" not in page and 'width="-' not in page
    assert ("protects almost nothing" in page) == (epsilon > 1)


def test_the_stated_share_of_noise_is_what_the_sampler_adds(release):
    epsilon = release.selection.counts_row_epsilon
    noise = add_noise(add_noise(np.zeros(20_000, np.int64), epsilon), epsilon)
    measured = abs(noise).mean() / abs(release.noisy).mean()
    assert noise_share(release) == pytest.approx(measured, rel=0.05)
