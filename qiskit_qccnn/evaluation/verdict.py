"""Whether any model of a study does better than its controls."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._text import listed, some
from qiskit_qccnn.evaluation.influence import PatientScore
from qiskit_qccnn.evaluation.statistics import Comparison, holm, patient_test, welch_test


@dataclass(frozen=True)
class Contest:
    """One model against one of its controls.

    Attributes:
        model: The model's label.
        control: The kind of control, such as ``"classical"``.
        comparison: Their scores compared.
        adjusted: The p-value after Holm's correction over all contests.
        won: Whether that is within the significance level.
    """

    model: str
    control: str
    comparison: Comparison
    adjusted: float | None
    won: bool


@dataclass(frozen=True)
class Verdict:
    """The outcome of a study.

    Attributes:
        advantage: Whether some model beat every one of its controls; ``None`` if nothing could be
            tested.
        headline: That, in a few words.
        reasons: The sentences that support it.
        winners: The models that did.
        contests: Every comparison.
    """

    advantage: bool | None
    headline: str
    reasons: tuple[str, ...]
    winners: tuple[str, ...]
    contests: tuple[Contest, ...]

    def __str__(self) -> str:
        return " ".join([self.headline, *self.reasons])


def judge(
    scores: Mapping[str, Sequence[PatientScore]] | Mapping[str, Sequence[float]],
    controls: Mapping[str, Mapping[str, str]],
    *,
    measure: str = "score",
    higher_is_better: bool = True,
    alpha: float = 0.05,
) -> Verdict:
    """Test each model against each of its controls, and correct for the number of tests.

    A model has an advantage only if it beats all of its controls.

    Args:
        scores: The scores of each model and control, one for each seed, by label. Plain numbers
            say nothing of the patients, so with them the verdict is about the seeds alone.
        controls: For each model, the label of each kind of control.
        measure: What the scores are, for the text.
        higher_is_better: False for a loss.
        alpha: The chance, over the whole study, of finding a difference where there is none.

    Example:
        >>> scores = {"hybrid": [0.81, 0.84, 0.80], "twin": [0.82, 0.80, 0.83]}
        >>> judge(scores, {"hybrid": {"classical": "twin"}}).headline
        'No evidence of an advantage.'
    """
    if not 0 < alpha < 1:
        raise InputError(f"alpha must lie between 0 and 1, got {alpha}.")
    by_patient = any(isinstance(score, PatientScore) for own in scores.values() for score in own)
    test: Any = patient_test if by_patient else welch_test
    tests = {
        (model, kind): test(scores[model], scores[label], higher_is_better=higher_is_better)
        for model, own in controls.items()
        for kind, label in own.items()
    }
    adjusted = holm([comparison.p_value for comparison in tests.values()])
    contests = tuple(
        Contest(*names, comparison, p, p is not None and p <= alpha)
        for (names, comparison), p in zip(tests.items(), adjusted, strict=True)
    )
    if all(comparison.reason for comparison in tests.values()):
        reasons = tuple(dict.fromkeys(comparison.reason for comparison in tests.values()))
        no_controls = ("There is no control to compare with.",)
        return Verdict(None, "No verdict.", reasons or no_controls, (), contests)
    losers = {contest.model for contest in contests if not contest.won}
    winners = tuple(model for model, own in controls.items() if own and model not in losers)
    method = f"in {measure} ({_method(by_patient, len(contests), alpha)})"
    if winners:
        kinds = dict.fromkeys(kind for model in winners for kind in controls[model])
        beaten = f"{listed(list(kinds))} {'controls' if len(kinds) > 1 else 'control'}"
        if by_patient:
            headline = f"Evidence of an advantage over the {beaten}."
        else:
            headline = f"Ahead of the {beaten} on the images that were scored."
        sentences = [f"Better than every control {method}: {some(winners, separator='; ')}."]
    else:
        headline = "No evidence of an advantage."
        sentences = [f"No model is significantly better than all of its controls {method}."]
    sentences += _details(contests, higher_is_better)
    if not winners:
        sentences.append(
            "This does not show that there is none; the intervals show how large a difference "
            "could have been missed."
        )
    return Verdict(bool(winners), headline, tuple(sentences), winners, contests)


def _method(by_patient: bool, tests: int, alpha: float) -> str:
    scatter = "patients and seeds" if by_patient else "seeds alone"
    correction = f", Holm's correction over {tests} tests" if tests > 1 else ""
    return f"one-tailed test over {scatter}{correction}, α = {alpha:g}"


def _details(contests: Sequence[Contest], higher_is_better: bool) -> Iterator[str]:
    """A sentence for each kind of control, and the reasons why tests could not be made."""
    scored = [contest for contest in contests if contest.comparison.difference is not None]
    for kind in dict.fromkeys(contest.control for contest in scored):
        own = [contest for contest in scored if contest.control == kind]
        yield _against(kind, own, 1 if higher_is_better else -1)
    if untested := [c.comparison.reason for c in contests if c.comparison.reason]:
        yield f"Of the {len(contests)} tests, {len(untested)} could not be made."
        yield from dict.fromkeys(untested)


def _against(kind: str, contests: list[Contest], sign: int) -> str:
    """How the models did against one kind of control. ``sign`` is that of a better difference."""
    first = contests[0]
    if len(contests) == 1 and first.comparison.interval:
        low, high = first.comparison.interval
        return (
            f"Against the {kind} control the difference is {first.comparison.difference:+.3f} "
            f"(95% interval {low:+.3f} to {high:+.3f}, adjusted p = {first.adjusted:.2g})."
        )
    ahead = sum(sign * (contest.comparison.difference or 0) > 0 for contest in contests)
    return (
        f"Against the {kind} control the mean is better for {ahead} of {len(contests)}, "
        f"and significantly so for {sum(contest.won for contest in contests)}."
    )
