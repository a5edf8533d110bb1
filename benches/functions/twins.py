"""The functions of functions.tfp, as Python has them."""

import re
from collections.abc import Iterator


def collatz(n: int) -> int:
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def is_prime(n: int) -> bool:
    d = 2
    while d * d <= n:
        if n % d == 0:
            return False
        d += 1
    return n > 1


def fibonacci(n: int) -> int:
    a, b = 0, 1
    for _ in range(n % 90):
        a, b = b, a + b
    return a


def square_root(n: int) -> float:
    x = guess = float(n)
    while abs(guess * guess - x) > 1e-9 * x:
        guess = (guess + x / guess) / 2
    return guess


def divisors(n: int) -> list[int]:
    return [d for d in range(1, n % 200 + 1) if n % d == 0]


def label(n: int) -> str:
    name = {0: "cat", 1: "dog"}.get(n % 3, "other")
    return f"{name}-{n:06d}-{n / 7:.2f}"


def longest_rise(row: list[int]) -> int:
    best = length = 1
    for i in range(1, len(row)):
        length = length + 1 if row[i] > row[i - 1] else 1
        best = max(best, length)
    return best


def best_sum(row: list[int]) -> int:
    best = here = 0
    for x in row:
        here = max(0, here + x - 5)
        if here > best:
            best = here
    return best


def first_pair(row: list[int]) -> int:
    for i, x in enumerate(row):
        for j in range(i + 1, len(row)):
            if x * row[j] == 81:
                return j
    return -1


def without_repeats(row: list[int]) -> list[int]:
    kept = []
    for x in row:
        if x not in kept:
            kept.append(x)
    return kept


def edit_distance(row: list[int]) -> int:
    a, b = row[:16], row[16:32]
    above = list(range(len(b) + 1))
    for i, x in enumerate(a):
        now = [i + 1]
        for j, y in enumerate(b):
            now.append(min(min(above[j + 1], now[j]) + 1, above[j] + (x != y)))
        above = now
    return above[-1]


def histogram(row: list[int]) -> list[int]:
    counts = [0] * 10
    for x in row:
        counts[x] += 1
    return counts


def checksum(row: list[int]) -> int:
    total = 7
    for a, b in zip(row, row[1:], strict=False):
        total = (total * 31 + a * b) % 1_000_003
    return total


def odd_squares(row: list[int]) -> int:
    return sum(x * x for x in row if x % 2 == 1)


def count_articles(text: str) -> int:
    count = 0
    for word in text.split():
        if word in ["the", "a", "an"]:
            count += 1
    return count


def longest_words(text: str) -> str:
    return " ".join(sorted(text.split(), key=lambda w: (-len(w), w))[:3])


def is_balanced(text: str) -> bool:
    depth = 0
    for c in text:
        if c == "(":
            depth += 1
        elif c == ")":
            depth -= 1
        if depth < 0:
            return False
    return depth == 0


def first_number(text: str) -> float:
    found = re.search(r"\d\S*", text)
    try:
        return float(found[0]) if found else -1
    except ValueError:
        return -1


def triples(most: int) -> Iterator[tuple[int, int]]:
    for a in range(1, most):
        for b in range(a, most):
            if (a * a + b * b) % 7 == 1:
                yield a, b


def runs(row: list[int]) -> Iterator[dict[str, int]]:
    start = 0
    for i in range(1, len(row) + 1):
        if i == len(row) or row[i] != row[start]:
            yield {"value": row[start], "length": i - start}
            start = i


def drawdown(state: tuple[int, int, int], x: int) -> tuple[int, int, int]:
    total, peak, worst = state
    now = total + x - 5
    return now, max(peak, now), max(worst, peak - now)
