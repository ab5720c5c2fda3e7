"""R-hat and effective sample sizes (Vehtari, Gelman, Simpson, Carpenter and Bürkner), for many quantities at once.

Traces are quantities x chains x draws.
"""

import numpy as np
from scipy import special

from quappy.arrays import BLOCK_CELLS, Array, blocks, quietly

# Many short chains are pooled into this many before R-hat compares them (Margossian et al.'s nested R-hat).
# Otherwise it would measure only how short they are.
_SUPERCHAINS = 4


@quietly
def convergence(trace: Array) -> tuple[Array, Array]:
    """Rank-normalised split R-hat, and the bulk effective sample size. A constant has 1, and every draw."""
    rhat, ess = np.empty((2, len(trace)))
    for some in blocks(len(trace), 16 * BLOCK_CELLS // trace[0].size):
        scores = _normal_scores(trace[some])
        rhat[some] = _rhat(scores)
        ess[some] = effective_size(scores)
    return np.nan_to_num(rhat, nan=1.0), ess


def sd_errors(trace: Array) -> Array:
    """The Monte Carlo standard error of each sd, as a share of it."""
    errors = np.empty(len(trace))
    for some in blocks(len(trace), 16 * BLOCK_CELLS // trace[0].size):
        squares = np.square(trace[some] - trace[some].mean(axis=(1, 2), keepdims=True))
        squares /= squares.mean(axis=(1, 2), keepdims=True)
        errors[some] = 0.5 * squares.std(axis=(1, 2)) / np.sqrt(effective_size(squares))
    return np.nan_to_num(errors)


def effective_size(trace: Array) -> Array:
    """From the autocorrelations of split chains, summed by Geyer's initial monotone sequence."""
    halves = _split(trace)
    _, chains, draws = halves.shape
    means = halves.mean(axis=2, keepdims=True)
    spectrum = np.fft.rfft(halves - means, 1 << (2 * draws - 1).bit_length())
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    autocovariance = np.fft.irfft(power)[:, : draws // 2 * 2] / draws
    within = autocovariance[:, :1] * draws / (draws - 1)
    total = autocovariance[:, :1] + means.var(axis=1, ddof=1)
    autocorrelation = 1 - (within - autocovariance) / total
    autocorrelation[:, 0] = 1
    pairs = autocorrelation[:, ::2] + autocorrelation[:, 1::2]
    time = 2 * np.minimum.accumulate(pairs.clip(0), axis=1).sum(axis=1) - 1
    return chains * draws / np.nan_to_num(time, nan=1.0).clip(1 / np.log10(chains * draws))


def _rhat(trace: Array) -> Array:
    if trace.shape[1] > 2 * _SUPERCHAINS and not trace.shape[1] % _SUPERCHAINS:
        trace = trace.reshape(len(trace), _SUPERCHAINS, -1, trace.shape[2]).swapaxes(2, 3)
        trace = trace.reshape(len(trace), _SUPERCHAINS, -1)
    halves = _split(trace)
    between = halves.mean(axis=2).var(axis=1, ddof=1)
    within = halves.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(1 - 1 / halves.shape[2] + between / within)


def _split(trace: Array) -> Array:
    half = trace.shape[2] // 2
    return np.concatenate([trace[..., :half], trace[..., -half:]], axis=1)


def _normal_scores(trace: Array) -> Array:
    flat = trace.reshape(len(trace), -1)
    count = flat.shape[1]
    order = flat.argsort(axis=1)
    ordered = np.take_along_axis(flat, order, axis=1)
    # Ties, which every rejection makes, share the rank of the first of them.
    ranks = np.zeros(flat.shape, np.intp)
    ranks[:, 1:] = np.where(ordered[:, 1:] != ordered[:, :-1], np.arange(1, count), 0)
    table = special.ndtri((np.arange(count) + 0.625) / (count + 0.25)).astype(np.float32)
    scores = np.empty(flat.shape, np.float32)
    np.put_along_axis(scores, order, table[np.maximum.accumulate(ranks, axis=1)], axis=1)
    return (scores - scores[:, :1]).reshape(trace.shape)
