"""The toolbox's results, for people."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dpparty.cli.output import table_lines

if TYPE_CHECKING:
    from dpparty.toolbox.identifiers import Scan
    from dpparty.toolbox.images import Perturbed
    from dpparty.toolbox.recovery import Audit

_MAX_SETS_SHOWN = 40


def say(line: str = "") -> None:
    from dpparty.release.summary import printable

    print(printable(line))


def some(names: Sequence[str], limit: int = 6) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def print_scan(scan: "Scan") -> None:
    say(f"{scan.rows:,} rows, {len(scan.columns)} columns, k = {scan.k}.")
    say(f"Rows at risk from all the columns together: {scan.rows_at_risk:,}.")
    say()
    say(f"Smallest unsafe sets: {len(scan.unsafe):,}")
    unsafe = sorted(scan.unsafe, key=lambda found: (len(found.columns), -found.rows_at_risk))
    rows: list[Sequence[str]] = [
        (
            " + ".join(found.columns),
            f"{found.rows_at_risk:,}",
            "; ".join(
                f"{', '.join((value or '(empty)')[:30] for value in rare.values)} ({rare.rows})"
                for rare in found.rarest
            ),
        )
        for found in unsafe[:_MAX_SETS_SHOWN]
    ]
    _table(("columns", "rows at risk", "rarest values (rows)"), rows)
    _more(len(unsafe))
    say()
    say(f"Largest safe sets{'' if scan.complete else ' found'}: {len(scan.safe):,}")
    for safe in scan.safe[:_MAX_SETS_SHOWN]:
        say("  " + " + ".join(safe.columns))
    _more(len(scan.safe))
    if scan.levels:
        say()
        say("Each column alone, from its raw values (level 0) up to *:")
        rows = [
            (
                found.column,
                "none" if found.safe_level is None else str(found.safe_level),
                " ".join(f"{level.rows_at_risk:,}" for level in found.levels),
                some(found.safe_groups, 3) or ("raw values" if found.safe_level == 0 else ""),
            )
            for found in scan.levels
        ]
        _table(("column", "safe level", "rows at risk by level", "safe as"), rows)
    if not scan.complete:
        say()
        say(
            f"The search stopped at sets of size {scan.stopped_at_size}: larger ones may be unsafe."
        )
        say("To go on, choose fewer --columns or raise --max-size (at most 200,000 sets a size).")


def print_audit(audit: "Audit") -> None:
    say(f"{audit.rows:,} rows; columns: {some(audit.columns)}.")
    if audit.rows_with_gaps:
        say(f"Rows left as they are, for an empty cell: {audit.rows_with_gaps:,}.")
    if audit.sigma is None or audit.spectrum is None:
        say("The noise can't be told from the data, so the rows are left as they are.")
        say("An outsider who knows σ may do better: give --sigma.")
    else:
        sigmas = some(list(dict.fromkeys(f"{sigma:.4g}" for sigma in audit.sigma.values())))
        say(f"Noise: σ = {sigmas} ({'estimated' if audit.sigma_estimated else 'given'}).")
        is_noise = audit.spectrum.is_noise
        if audit.columns_independent:
            say("The columns look independent, so the rows are left as they are.")
        else:
            say(f"Components removed as noise: {is_noise.sum()} of {len(is_noise)}.")
        if audit.spectrum.eigenvalues[-1] < audit.spectrum.bounds[0]:
            say(
                "Some components vary less than the noise alone would: check --sigma and --columns."
            )
    removed = audit.noise_removed
    if audit.rmse and removed:
        rows = [
            (name.replace("_", " "), f"{rmse:.4g}", f"{removed[name]:.1%}")
            for name, rmse in audit.rmse.items()
        ]
        _table(("method", "RMSE", "noise variance removed"), rows)
    else:
        say(f"Noise variance removed: up to about {audit.expected_noise_removed:.0%}.")
    if audit.little_recoverable:
        say("Little can be recovered by this filter. That is no proof that the rows are safe.")
    else:
        say("An outsider can remove much of this noise: it protects less than it seems to.")
    if audit.distributions:
        say("The columns' recovered distributions are in --json, and the first in --plot.")


def print_tradeoff(scores: list[dict[str, Any]], task: str, private: str) -> None:
    say("Test accuracy of classifiers trained on each output:")
    rows = [
        (
            row["method"],
            row["noise"] or "none",
            f"{row['epsilon']:g}" if row["noise"] else "",
            *(f"{row[key]:.1%}" for key in ("task", "private", "private_nonlinear")),
        )
        for row in scores
    ]
    _table(("method", "noise", "ε", task, private, f"{private}, nonlinear"), rows)


def print_perturbed(result: "Perturbed", out: Path) -> None:
    say(f"Wrote {out} by {result.method}.")
    say(f"Privacy level, Var(A − Y) / Var(A): {result.privacy_level:.3f}")
    say(f"RMSE: {result.rmse:.4g} ({result.relative_rmse:.3f} of the image's range)")
    say(
        f"Variance recovered: {result.recovered_without_secret:.0%} without the secret, "
        f"{result.recovered_with_secret:.0%} with it."
    )
    say("The method has no formal guarantee, and better attacks may exist.")


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for line in table_lines(header, rows):
        say("  " + line)


def _more(count: int) -> None:
    if count > _MAX_SETS_SHOWN:
        say(f"  and {count - _MAX_SETS_SHOWN:,} more; --json lists them all")
