"""The paper's synthetic mixtures (section 3.1) and the networks of its table 4.

    python -m benchmarks.mixtures --seeds 5

Each seed's fit ends in a local optimum of its own, so compare two trainers by their means.
"""

import argparse
import time
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from drnflow.drn import DRNRegressor

BINS = 100
MEAN_RANGES = np.array([[0.1, 0.6], [0.4, 0.9]])  # lower ends, upper ends; a column a component
DEVIATION_RANGE = (0.05, 0.1)


@dataclass(frozen=True)
class Architecture:
    name: str
    hidden: tuple[int, ...]
    paper_loss: float
    steps: int = 300
    learning_rate: float = 0.5

    def regressor(self, seed: int = 0) -> DRNRegressor:
        return DRNRegressor(
            self.hidden, seed, hidden_bins=10, steps=self.steps, learning_rate=self.learning_rate
        )


# Settings were chosen on mixture_pairs(1000, seed=2), apart from the training and test sets.
ARCHITECTURES = (
    Architecture("1-4x3-1", (3,) * 4, 0.69, steps=2000, learning_rate=0.15),
    Architecture("1-4x8-1", (8,) * 4, 0.45, steps=2000, learning_rate=0.3),
    Architecture("1-5x10-1", (10,) * 5, 0.42),
    Architecture("1-5x20-1", (20,) * 5, 0.37),
    Architecture("1-8x20-1", (20,) * 8, 0.37),
)


def mixture_pairs(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Simulated X (count, 1, bins) and Y (count, bins): two truncated normals, before and after."""
    random = np.random.default_rng(seed)
    means = random.uniform(*MEAN_RANGES, (count, 2))
    deviations = random.uniform(*DEVIATION_RANGE, (count, 2))
    share = random.random((count, 1))
    X = _mixture(share, means, deviations)
    Y = _mixture(share, _warp(means, *MEAN_RANGES), _warp(deviations, *DEVIATION_RANGE))
    return X[:, None], Y


def l2_loss(predicted: np.ndarray, actual: np.ndarray) -> float:
    """The mean L2 distance between the densities on a unit support."""
    return float(np.sqrt(actual.shape[-1] * ((predicted - actual) ** 2).sum(-1)).mean())


def _warp(values, lower, upper):
    """The paper's equation 9."""
    return lower + (np.sin(2 * np.pi * (values - lower) / (upper - lower)) + 1) / 2 * (
        upper - lower
    )


def _mixture(share, means, deviations):
    masses = np.diff(ndtr((np.linspace(0, 1, BINS + 1) - means[..., None]) / deviations[..., None]))
    masses /= masses.sum(-1, keepdims=True)
    return share * masses[:, 0] + (1 - share) * masses[:, 1]


def main() -> None:
    names = [architecture.name for architecture in ARCHITECTURES]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=1, help="how many fits of each network")
    parser.add_argument("--networks", nargs="+", default=names, choices=names)
    arguments = parser.parse_args()
    train = mixture_pairs(1000, seed=0)
    test_x, test_y = mixture_pairs(1000, seed=1)
    print("| Network | Parameters | Test L2 loss | By seed | The paper's | CPU seconds a fit |")
    print("|---|---|---|---|---|---|")
    for architecture in ARCHITECTURES:
        if architecture.name not in arguments.networks:
            continue
        start = time.process_time()
        models = [architecture.regressor(seed).fit(*train) for seed in range(arguments.seeds)]
        seconds = (time.process_time() - start) / len(models)
        losses = [l2_loss(model.predict(test_x), test_y) for model in models]
        spread = f" ± {np.std(losses, ddof=1):.3f}" if len(losses) > 1 else ""
        row = [
            architecture.name,
            models[0].parameter_count,
            f"{np.mean(losses):.3f}{spread}",
            " ".join(f"{loss:.3f}" for loss in losses),
            architecture.paper_loss,
            f"{seconds:.0f}",
        ]
        print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
