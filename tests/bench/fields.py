"""Seeded weather: smooth maps with a red spectrum that drift in time, and so compress as real fields do."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import fft

type Map = NDArray[np.float32]


def anomalies(seed: int, shape: tuple[int, int], slope: float, memory: float) -> Iterator[Map]:
    """Endless maps of unit variance. Amplitude falls as wavenumber**-slope; steps correlate by `memory`."""
    random = np.random.default_rng(seed)
    rows, columns = shape
    wavenumber = np.hypot(*np.meshgrid(fft.rfftfreq(columns), fft.fftfreq(rows))) * rows
    amplitude = (np.maximum(wavenumber, 2) ** -slope).astype(np.float32)
    amplitude[0, 0] = 0

    def fresh() -> Map:
        phases = random.standard_normal((*amplitude.shape, 2), np.float32).view(np.complex64)[..., 0]
        field: Map = fft.irfft2(amplitude * phases, shape)
        return field / field.std()

    state = fresh()
    while True:
        yield state
        state = np.float32(memory) * state + np.float32((1 - memory**2) ** 0.5) * fresh()


def temperatures(seed: int, shape: tuple[int, int], slope: float, memory: float) -> Iterator[Map]:
    """Kelvin: warm tropics, cold poles and weather on top."""
    climate = (250 + 48 * np.sin(np.linspace(0, np.pi, shape[0]))).astype(np.float32)[:, None]
    return (climate + 6 * anomaly for anomaly in anomalies(seed, shape, slope, memory))


def with_16_bits(field: Map) -> Map:
    """As GRIB keeps a map: its minimum plus a 16-bit count of a power of two."""
    low = field.min()
    step = np.float32(2 ** np.ceil(np.log2((field.max() - low) / 65535)))
    rounded: Map = low + np.round((field - low) / step) * step
    return rounded


def rainfall(seed: int, shape: tuple[int, int], slope: float) -> Iterator[Map]:
    """Millimetres an hour in hundredths, in showers that cover 8% of the map."""
    for anomaly in anomalies(seed, shape, slope, memory=0.9):
        excess = np.maximum(anomaly - np.quantile(anomaly[::7, ::7], 0.92), 0)
        yield np.round(np.expm1(2 * excess), 2)
