"""Measure how useful releases are, as means over runs of the real two-node protocol.

    python scripts/accuracy.py DATA [--runs 10] [--only WORD] [--model]

DATA holds adult/adult.data, adult/adult.test and bank/bank-full.csv from UCI. `--model` runs the
same loop in the clear (plain_model.py), which is quick enough for hundreds of runs. "One owner
alone" always does: it is the same algorithm on that owner's rows, with one noise and not two.
"""

import argparse
import runpy
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
from plain_model import encoded_snapshot, plain_scores
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import dpparty
from dpparty.protocol.request import Request
from dpparty.study.load import load_study
from dpparty.study.model import Study

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@dataclass
class Task:
    name: str
    study: Study
    train: pd.DataFrame
    test: pd.DataFrame

    def deal(self, how: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        place = np.arange(len(self.train))
        first = {
            "halves": place % 2 == 0,
            "5% and 95%": place % 20 == 0,
            "a class each": self.train[self.study.target.name] == self.study.classes[1],
        }[how]
        return self.train[first], self.train[~first]


def adult(data: Path) -> Task:
    train, test = runpy.run_path(EXAMPLES / "adult/deal.py")["read"](data / "adult")
    return Task("Adult", load_study(EXAMPLES / "adult/study.toml"), train, test)


def bank(data: Path) -> Task:
    rows = pd.read_csv(data / "bank/bank-full.csv", sep=";")
    study = load_study(EXAMPLES / "bank/study.toml")
    return Task("Bank", study, rows[rows.index % 3 != 2], rows[2::3])


def real_scores(task: Task, request: Request, how: str) -> tuple[float, float]:
    options = {"score": request.score, "specializations": request.specializations}
    release = dpparty.simulate(task.study, *task.deal(how), request.epsilon, **options)
    result = release.evaluate(task.test)
    return result.accuracy, result.auc


def releases(task: Task, request: Request, how: str, runs: int, model: bool) -> list:
    alone = how == "one owner alone"
    if not (model or alone):
        return [real_scores(task, request, how) for _ in range(runs)]
    rows = task.deal("halves")[0] if alone else task.train
    train, test = (encoded_snapshot(task.study, table) for table in (rows, task.test))
    return [plain_scores(task.study, request, train, test, 2 - alone)[:2] for _ in range(runs)]


def raw_rows(task: Task, model) -> list:
    target = task.study.target.name
    rows = pd.concat([task.train, task.test])
    features, truth = (
        pd.get_dummies(rows.drop(columns=target)),
        rows[target] == task.study.classes[1],
    )
    size = len(task.train)
    chance = model.fit(features[:size], truth[:size]).predict_proba(features[size:])[:, 1]
    return [(np.mean((chance > 0.5) == truth[size:]), roc_auc_score(truth[size:], chance))]


def cases(task: Task):
    for epsilon in ("1", "0.5", "0.1") if task.name == "Adult" else ("1",):
        yield Request(Fraction(epsilon)), "halves"
        yield Request(Fraction(epsilon), "paper", 10), "halves"
        yield Request(Fraction(epsilon)), "one owner alone"
    yield Request(Fraction(1)), "5% and 95%"
    yield Request(Fraction(1)), "a class each"


def report(name: str, scores: list) -> None:
    """Means, with their standard errors where there are several runs."""
    accuracy, auc = np.mean(scores, axis=0)
    errors = np.std(scores, axis=0, ddof=1) / len(scores) ** 0.5 if len(scores) > 1 else (0, 0)
    print(
        f"{name:<44}{accuracy:.2%} ± {100 * errors[0]:.2f}   AUC {auc:.3f} ± {errors[1]:.3f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--only", default="", help="run only the lines whose name holds this")
    parser.add_argument("--model", action="store_true", help="use the plain-text model")
    arguments = parser.parse_args()
    baselines = {
        "tree": DecisionTreeClassifier(min_samples_leaf=50, random_state=0),
        "boosted trees": HistGradientBoostingClassifier(random_state=0),
    }
    for task in (adult(arguments.data), bank(arguments.data)):
        for request, how in cases(task):
            name = f"{task.name}, ε = {float(request.epsilon):g}, {request.score}, {how}"
            if arguments.only in name:
                report(name, releases(task, request, how, arguments.runs, arguments.model))
        for kind, model in baselines.items():
            if arguments.only in (name := f"{task.name}, raw rows, {kind}"):
                report(name, raw_rows(task, model))


if __name__ == "__main__":
    main()
