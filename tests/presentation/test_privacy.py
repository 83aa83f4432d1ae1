import html

import numpy as np
import pytest

import loadstone
from benchmarks import validator
from loadstone.judges.scores import validate_scores
from loadstone.judges.verdict import combine
from loadstone.presentation.verdicts import without_row_labels

LABELS = [f"Secret {i}: its sampled row lies 1 sd are stuck" for i in range(200)]


def judged(spoil):
    """Return the verdict on right draws of z, with those of the fourth row spoilt."""
    trace, x, theta = validator.right_run(np.random.default_rng(0), n_rows=200)
    z = trace["posterior"]["z"].assign_coords(obs=LABELS)
    z[:, :, 3] = spoil(z.data[:, :, 3])
    return loadstone.validate(z, x, theta)


def wrong_score():
    z = np.random.default_rng(0).standard_normal((4, 200, 5, 20, 1))
    mean = np.eye(20)[:, [3]]
    return validate_scores(
        mean, np.ones((20, 1)), z, rows=LABELS[:20], factors=["F1"], divergences=0, alpha=0.01
    )


@pytest.fixture(scope="module")
def verdict():
    parts = {
        "shifted": judged(lambda z: z + 1),
        "stuck": judged(lambda z: z[:, :1] + 0 * z),
        "wide": judged(lambda z: 3 * z - 2 * z.mean(axis=(0, 1))),
        "scores": wrong_score(),
    }
    return combine("some draws", parts)


@pytest.fixture(scope="module")
def fit(holzinger):
    return loadstone.fit(holzinger[:200].set_axis(LABELS), 1, method="ml", seed=1)


@pytest.mark.parametrize(
    ("labels", "named"), [(LABELS, "row 4 (counting"), (LABELS[:0], "one row")]
)
def test_each_kind_of_finding_gives_a_position_in_place_of_a_label(verdict, labels, named):
    for name, part in without_row_labels(verdict, labels).parts.items():
        assert LABELS[3] in " ".join(verdict.parts[name].findings)
        assert named in " ".join(part.findings)
        assert "Secret" not in " ".join(part.findings)


def test_a_report_shows_rows_only_if_asked(fit, verdict, tmp_path):
    verdict = combine("some draws", {"3.7": verdict.parts["shifted"]})
    first = fit.scores().iloc[0]
    private = [LABELS[0], LABELS[3], f"{first['F1']:.2f} ± {first['F1_sd']:.2f}", "Scores in order"]
    private += ["one point for each row", "first checked row"]
    for options in ({}, {"show_rows": True}):
        fit.report(tmp_path / "report.html", verdict=verdict, **options)
        page = html.unescape((tmp_path / "report.html").read_text())
        assert [each for each in private if each in page] == (private if options else [])
