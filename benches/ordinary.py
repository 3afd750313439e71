"""The default on small, ordinary jobs, beside the best of the simple fills.

Each kind of data is crossed with each kind of gap. MODEFOLD_SEED draws other shapes and values.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from harness import Array, Harness, main


@dataclass
class Data:
    """Gaps run along mode 0, which is time if the data is `ordered`."""

    values: Array
    ordered: tuple[int, ...] = ()
    period: int | None = None
    # Whether the last mode's slices are in different units, and so each counts in its deviation.
    mixed: bool = False


def between(random: Generator, *ranges: tuple[int, int]) -> tuple[int, ...]:
    return tuple(int(random.integers(low, high)) for low, high in ranges)


def cp(factors: list[Array]) -> Array:
    tensor = factors[0]
    for factor in factors[1:]:
        tensor = tensor[..., None, :] * factor
    return np.asarray(tensor.sum(-1))


def noisy(random: Generator, signal: Array, share: float) -> Array:
    return np.asarray(signal + share * signal.std() * random.normal(size=signal.shape))


def mixed_units(random: Generator) -> Data:
    rows, columns = between(random, (300, 700), (6, 14))
    common = cp([random.normal(size=(size, 2)) for size in (rows, columns)])
    specific = random.uniform(0.1, 1, columns) * random.normal(size=common.shape)
    units = 10 ** random.uniform(-2, 4, columns)
    return Data((common + specific + random.uniform(0, 30, columns)) * units, mixed=True)


def counts(random: Generator) -> Data:
    shape = between(random, (30, 60), (10, 20), (8, 14))
    return Data(random.poisson(2 * cp([random.gamma(2, 0.5, (size, 2)) for size in shape])) * 1.0)


def seasons(random: Generator) -> Data:
    period = int(random.choice([7, 12, 24]))
    steps, series = between(random, (500, 900), (4, 10))
    angle = 2 * np.pi * np.arange(steps)[:, None] / period + random.uniform(0, 6, series)
    cycle = random.uniform(1, 3, series) * (np.sin(angle) + 0.4 * np.cos(2 * angle))
    drift = np.cumsum(0.03 * random.normal(size=cycle.shape), 0)
    return Data(noisy(random, 10 + cycle + drift, 0.2), (0,), period)


def trends(random: Generator) -> Data:
    steps, series = between(random, (100, 200), (25, 50))
    walks = np.cumsum(random.normal(0, 0.3, series) + random.normal(size=(steps, series)), 0)
    return Data(noisy(random, walks + random.normal(0, 20, series), 0.02), (0,))


def fields(random: Generator) -> Data:
    shape = between(random, (30, 50), (18, 30), (18, 30))
    waves = np.meshgrid(*(np.fft.fftfreq(2 * size) for size in shape), indexing="ij")
    spectrum = np.fft.fftn(random.normal(size=waves[0].shape))
    field = np.fft.ifftn(spectrum / (0.004 + sum(wave**2 for wave in waves)) ** 2).real
    return Data(noisy(random, field[tuple(map(slice, shape))], 0.05), (0, 1, 2))


def noise(random: Generator) -> Data:
    return Data(5 + random.normal(size=between(random, (40, 80), (8, 16), (6, 12))))


def low_rank(random: Generator) -> Data:
    shape = between(random, (40, 70), (12, 24), (10, 18))
    return Data(noisy(random, cp([random.normal(size=(size, 3)) for size in shape]), 0.1))


def skew(random: Generator) -> Data:
    shape = between(random, (40, 70), (15, 30), (6, 12))
    logs = cp([random.normal(0.6, 0.35, (size, 3)) for size in shape])
    return Data(np.exp(noisy(random, logs, 0.3)))


def panel(random: Generator) -> Data:
    years, places = between(random, (20, 36), (60, 120))
    growth = np.cumsum(random.normal(0.02, 0.03, (years, places, 3)), 0)
    level = growth + random.normal(0, 0.6, (places, 1)) + random.normal(0, 0.3, (places, 3))
    indicators = [60 + 8 * level[..., 0], 1e6 * np.exp(level[..., 1]), 0.01 * level[..., 2]]
    return Data(np.stack(indicators, -1), (0,), mixed=True)


def scattered(random: Generator, shape: tuple[int, ...]) -> Array:
    return random.random(shape) < random.uniform(0.1, 0.5)


def runs(random: Generator, shape: tuple[int, ...]) -> Array:
    length = max(4, shape[0] // int(random.integers(10, 25)))
    starts = random.random(shape) < 0.2 / length
    starts[0] = starts[-length:] = False
    return np.asarray(np.any([np.roll(starts, step, 0) for step in range(length)], 0))


def fibres(random: Generator, shape: tuple[int, ...]) -> Array:
    """Along the last mode; in a matrix, that is blocks of whole rows."""
    if len(shape) == 2:
        return np.broadcast_to(runs(random, (shape[0], 1)), shape)
    return np.broadcast_to(random.random((*shape[:-1], 1)) < 0.25, shape)


def slices(random: Generator, shape: tuple[int, ...]) -> Array:
    hidden = np.zeros(shape, bool)
    hidden[random.choice(np.arange(1, shape[0] - 1), shape[0] // 5, replace=False)] = True
    return hidden


def borders(random: Generator, shape: tuple[int, ...]) -> Array:
    lengths = random.integers(shape[0] // 12, shape[0] // 5, shape[1:])
    lengths *= random.random(shape[1:]) < 0.7
    return np.asarray(np.moveaxis(np.arange(shape[0]) >= shape[0] - lengths[..., None], -1, 0))


def assorted(random: Generator, shape: tuple[int, ...]) -> Array:
    return np.asarray((random.random(shape) < 0.1) | runs(random, shape) | slices(random, shape))


KINDS = [mixed_units, counts, seasons, trends, fields, noise, low_rank, skew, panel]
GAPS: list[Callable[[Generator, tuple[int, ...]], Array]]
GAPS = [scattered, runs, fibres, slices, borders, assorted]


def mean_over(gappy: Array, modes: tuple[int, ...], otherwise: Array | float) -> Array:
    count = np.isfinite(gappy).sum(modes, keepdims=True)
    total = np.nansum(gappy, modes, keepdims=True)
    return np.broadcast_to(np.where(count, total / np.maximum(count, 1), otherwise), gappy.shape)


def interpolated(gappy: Array, mode: int, otherwise: Array | float) -> Array:
    def line(series: Array) -> Array:
        known = np.flatnonzero(np.isfinite(series))
        return np.interp(np.arange(len(series)), known, series[known]) if len(known) else series

    lines = np.apply_along_axis(line, mode, gappy)
    return np.where(np.isnan(lines), otherwise, lines)


def simple_fills(data: Data, gappy: Array) -> Iterator[tuple[str, Array]]:
    modes, mean = range(gappy.ndim), float(np.nanmean(gappy))
    others = [tuple(other for other in modes if other != mode) for mode in modes]
    effects = np.full(gappy.shape, mean)
    for _ in range(10):
        for rest in others:
            effects = effects + mean_over(gappy - effects, rest, 0.0)
    yield "effects", effects
    yield from (("mean", mean_over(gappy, rest, mean)) for rest in others)
    yield from (("interpolation", interpolated(gappy, mode, effects)) for mode in data.ordered)
    if data.period:
        profile = np.empty_like(gappy)
        for phase in range(data.period):
            profile[phase :: data.period] = mean_over(gappy[phase :: data.period], (0,), mean)
        yield "profile", profile
        yield "profile", profile + interpolated(gappy - profile, 0, 0.0)


@dataclass
class Measured:
    # The error over the best simple fill's, and the expected error over the true one.
    ratio: float
    honesty: float
    note: str


def measure(harness: Harness, data: Data, hidden: Array) -> Measured:
    truth = data.values
    gappy = np.where(hidden, np.nan, truth)
    np.save("in.npy", gappy)
    report = harness.run("complete in.npy -o out.npy")
    filled = np.load("out.npy")
    rest = tuple(range(truth.ndim - 1))
    level, unit = (np.nanmean(gappy, rest), np.nanstd(gappy, rest)) if data.mixed else (0.0, 1.0)

    def error(fill: Array, unit: Array | float) -> float:
        return float(np.sqrt(np.mean(((fill - truth) / unit)[hidden] ** 2)))

    simple = simple_fills(data, (gappy - level) / unit)
    least, best = min((error(fill * unit + level, unit), name) for name, fill in simple)
    honesty = report["expected_error"] / error(filled, 1.0)
    parts = [part["params"] for part in report["params"].get("blend", [report])]
    note = (
        f"{best:<14} expected {honesty:.2f}, {report['seconds']:.1f} s, "
        f"{' + '.join(part['penalty'] for part in parts)}"
    )
    return Measured(error(filled, unit) / least, float(honesty), note)


def all_jobs() -> Iterator[tuple[str, Data, Array]]:
    seed = int(os.environ.get("MODEFOLD_SEED", "0"))
    for row, kind in enumerate(KINDS):
        for column, gaps in enumerate(GAPS):
            random = np.random.default_rng([seed, row, column])
            data = kind(random)
            while not (hidden := gaps(random, data.values.shape)).any():
                pass
            yield f"{kind.__name__}, {gaps.__name__}", data, hidden


def jobs(harness: Harness) -> None:
    honest = []
    for name, data, hidden in all_jobs():
        found = measure(harness, data, hidden)
        title = f"{name}: error over the best simple fill's"
        harness.check(title, found.ratio, most=1.1, note=found.note)
        honest.append(0.7 <= found.honesty <= 1.4)
    share = float(np.mean(honest))
    harness.check("share of expected errors within 0.7 to 1.4 of the truth", share, least=0.9)


if __name__ == "__main__":
    main(__doc__, {"jobs": jobs})
