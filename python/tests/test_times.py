"""Features over time agree with polars, and parsing with Python."""

import datetime as dt
import random
import re
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tfpipe

START = dt.datetime(2025, 3, 20)
MANUAL = (Path(__file__).parents[2] / "docs/times.md").read_text()


def events(rng, count, **makers):
    """Times are whole hours, so that many are equal."""
    columns = {name: [make() for _ in range(count)] for name, make in makers.items()}
    return pl.DataFrame({"at": [START + dt.timedelta(hours=rng.randrange(600)) for _ in range(count)], **columns})


def amount(rng):
    return lambda: None if rng.random() < 0.2 else rng.randrange(10_000) / 8


@pytest.mark.parametrize("seed", range(5))
def test_the_recipe_in_the_manual(seed):
    rng = random.Random(seed)
    item = lambda: rng.choice(["pot", "hoe", "rake", None])  # noqa: E731
    purchases = events(rng, 500, user=lambda: rng.randrange(12), item=item, paid=amount(rng))
    prices = events(rng, 30, item=item, price=amount(rng)).unique(["item", "at"])
    recipe = re.search(r"^purchases\n.*?unbatch$", MANUAL, re.DOTALL | re.MULTILINE)[0]
    found = tfpipe.eval(f"let purchases = from_slices(rows)\n{recipe}", rows=purchases, prices=prices)

    joined = purchases.sort("at", maintain_order=True).join_asof(
        prices.sort("at"), on="at", by="item", check_sortedness=False
    )
    expected = joined.sort("user", maintain_order=True).select(
        "user",
        "price",
        last_paid=pl.col("paid").shift().over("user"),
        hours_since=pl.col("at").diff().over("user") / dt.timedelta(hours=1),
        week_mean=pl.col("paid").rolling_mean_by("at", "7d", closed="left").over("user"),
    )
    assert_frame_equal(pl.DataFrame(found), expected)


@pytest.mark.parametrize("direction", ["backward", "forward", "nearest"])
@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("tolerance", [None, "5h"])
def test_as_of_joins(direction, exact, tolerance):
    rng = random.Random(1)
    rows = events(rng, 400, key=lambda: rng.randrange(3)).sort("at")
    table = events(rng, 200, key=lambda: rng.randrange(3), value=rng.random).unique(["key", "at"])
    code = 'from_slices(rows) |> join(table, "key", "fill", asof="at", direction=d, exact=e, tolerance=t)'
    found = tfpipe.eval(code, rows=rows, table=table, d=direction, e=exact, t=tolerance)
    options = {"strategy": direction, "allow_exact_matches": exact, "tolerance": tolerance, "check_sortedness": False}
    assert_frame_equal(pl.DataFrame(found), rows.join_asof(table.sort("at"), on="at", by="key", **options))


@pytest.mark.parametrize("statistic", ["sum", "mean", "std", "min", "max"])
@pytest.mark.parametrize("closed", ["right", "left", "both", "neither", None])
def test_rolling_statistics(statistic, closed):
    rng = random.Random(2)
    rows = events(rng, 300, x=amount(rng)).sort("at")
    if closed:
        window = f'"9h", times=rows.at, closed="{closed}"'
        expected = getattr(pl.col("x"), f"rolling_{statistic}_by")("at", "9h", closed=closed.replace("neither", "none"))
    else:
        window = "3"
        expected = getattr(pl.col("x"), f"rolling_{statistic}")(3)
    found = tfpipe.eval(f"from_slices({{x: rolling.{statistic}(rows.x, {window})}})", rows=rows)
    assert_frame_equal(pl.DataFrame(found), rows.select(expected), abs_tol=1e-4)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S.%f",
        "%d/%m/%y %I:%M %p",
        "%Y%m%dT%H%M%S%z",
        "%a, %d %b %Y %H:%M:%S %z",
        "%A %B %d %Y",
        "%Y-%j",
        "%G-W%V-%u",
        "%Y %U %w",
        "%c",
        "%x %X",
    ],
)
def test_formats_are_pythons(form):
    rng = random.Random(3)
    zone = dt.timezone(dt.timedelta(minutes=-210)) if "%z" in form else None
    times = [START.replace(tzinfo=zone) - dt.timedelta(seconds=rng.uniform(-1e9, 3e9)) for _ in range(300)]
    texts = [time.strftime(form) for time in times]
    parsed = tfpipe.eval("from_slices(time.parse(texts, form))", texts=texts, form=form)
    assert list(parsed.iter(to="python")) == [dt.datetime.strptime(text, form) for text in texts]
    if not zone:
        assert tfpipe.eval("time.format(times, form)", times=times, form=form).tolist() == texts
