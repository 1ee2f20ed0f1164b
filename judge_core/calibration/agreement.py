"""How far two raters agree. A figure that is undefined, as when one rater never varies, is None."""

import math

import polars as pl


def kappa(one: pl.Series, other: pl.Series) -> float | None:
    """Cohen's: agreement beyond what the raters' own habits would give by chance."""
    habits = dict(other.value_counts().iter_rows())
    by_chance = sum(times * habits.get(answer, 0) for answer, times in one.value_counts().iter_rows()) / len(one) ** 2
    return None if by_chance == 1 else float((int((one == other).sum()) / len(one) - by_chance) / (1 - by_chance))


def correlations(one: pl.Series, other: pl.Series) -> dict[str, float | None]:
    pairs = pl.DataFrame({"x": one, "y": other}).drop_nulls()
    if min(column.n_unique() for column in pairs) < 2:
        return dict.fromkeys(("pearson", "spearman", "kendall"))
    linear = pairs.select(pearson=pl.corr("x", "y"), spearman=pl.corr("x", "y", method="spearman"))
    return linear.row(0, named=True) | {"kendall": _kendall(pairs)}


def _kendall(pairs: pl.DataFrame) -> float:
    """Tau-b in n log n steps. Importing scipy.stats for it would take longer than the whole command."""

    def tied(*columns: str) -> int:
        return sum(math.comb(size, 2) for size in pairs.group_by(columns).len()["len"])

    ranks, rank = pairs.sort("x", "y").select(pl.col("y").rank("dense").cast(pl.Int64)), pl.col("y")
    discordant = 0
    for place in range(len(pairs).bit_length()):  # the pairs out of order whose ranks first differ at this bit
        bit = rank // 2**place % 2
        discordant += ranks.select((bit.cum_sum().over(rank // 2 ** (place + 1)) * (1 - bit)).sum()).item()
    every = math.comb(len(pairs), 2)
    untied = every - tied("x") - tied("y") + tied("x", "y")
    return (untied - 2 * discordant) / math.sqrt((every - tied("x")) * (every - tied("y")))
