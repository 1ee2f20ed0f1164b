"""Confidence thresholds, one for each label, that keep disagreement under a target with 95% confidence.

Take one label's cases from the most confident down. Each disagreement ends a block of them. Blocks that are cut one
after another are statistically equivalent (Tukey, 1947; Fraser, 1953): however the next label is picked, so long as the
pick does not look at the disagreements still to come, k blocks hold a share of future disagreement that is
Beta(k, n + 1 - k). So a binomial bound, fixed before the search begins, says exactly how many blocks may be taken, and
the search is free to spend them on the labels where they have bought the most.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from judge_core.analysis.stats import Floats

# A little under 5%, since the cases that the thresholds will meet are a finite sample too.
RISK = 0.04
# How many of a label's last blocks say what its next one will bring.
_MEMORY = 6


def at_most(cases: int, rate: float) -> Floats:
    """For each count from 0 to `cases`, the chance of no more events than that. `rate` is between 0 and 1."""
    events = np.arange(1, cases + 1)
    steps = np.log((cases - events + 1) / events * rate / (1 - rate))
    return np.cumsum(np.exp(np.cumsum(np.append(cases * math.log1p(-rate), steps))))


def fewest_cases(target: float) -> int:
    """Below this, not even perfect agreement shows that the target holds."""
    return math.ceil(math.log(RISK) / math.log1p(-target))


@dataclass
class _Label:
    name: str
    confidences: Floats
    """From the highest down."""
    disagreements: list[int]
    """Their places among those."""
    cuts: list[int] = field(default_factory=lambda: [-1])
    """Where each block that has been taken ends."""

    def promise(self) -> float:
        """A hopeful guess at the agreeing cases in the next block, from nothing but the past and the agreeing cases."""
        left = len(self.confidences) - len(self.disagreements) - (self.cuts[-1] + 2 - len(self.cuts))
        blocks = min(len(self.cuts) - 1, _MEMORY)
        usual = (self.cuts[-1] - self.cuts[-1 - blocks]) / blocks * (1 + 2 / blocks**2) if blocks else math.inf
        return min(usual, left)

    def take_block(self) -> bool:
        """False if the label ran out first, so that the block is not used up."""
        taken = len(self.cuts) - 1
        self.cuts.append(self.disagreements[taken] if taken < len(self.disagreements) else len(self.confidences))
        return taken < len(self.disagreements)

    def threshold(self) -> float | None:
        """The least confidence that is clear of the last cut, and so of any case tied with it."""
        if (cut := self.cuts[-1]) < 0:
            return None
        accepted = self.confidences[self.confidences > np.append(self.confidences, -math.inf)[cut]]
        return float(accepted[-1]) if len(accepted) else None


def find_thresholds(cases: pl.DataFrame, target: float) -> dict[str, float]:
    """`cases` is a random sample in random order: `answer`, `confidence` (null if it cannot be accepted), `agrees`."""
    blocks = int((at_most(len(cases), target) <= RISK).sum()) if target else 0
    ranked = cases.drop_nulls("confidence").sort("answer", "confidence", descending=[False, True], maintain_order=True)
    labels = [
        _Label(part["answer"][0], part["confidence"].to_numpy(), (~part["agrees"]).arg_true().to_list())
        for part in ranked.partition_by("answer")
    ]
    while blocks and labels and (best := max(labels, key=_Label.promise)).promise() > 0:
        blocks -= best.take_block()
    return {label.name: least for label in labels if (least := label.threshold()) is not None}
