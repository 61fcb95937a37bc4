"""From states to a mixture's weights."""

import torch

from ..core.checks import one_of


def is_logarithmic(link: str) -> bool:
    """Weights in proportion to abundances are the softmax of their logarithms."""
    return one_of("link", link, ["softmax", "proportional"]) == "proportional"


def contrasts_of(count: int, device: torch.device) -> torch.Tensor:
    """[count − 1, count]: orthonormal rows that span the differences between states, which are all a softmax sees."""
    rows = torch.arange(1, count, dtype=torch.float64, device=device)[:, None]
    columns = torch.arange(count, device=device)
    return ((columns < rows).double() - rows * (columns == rows)) / (rows * (rows + 1)).sqrt()


class NoiseAverage:
    """The mean of softmax(x + σ ε) over the noise: the weights met by an item that has its time to itself."""

    def __init__(self, count: int, device: torch.device) -> None:
        uniform = torch.quasirandom.SobolEngine(count - 1).draw(max(8, 2 * count) + 2, dtype=torch.float64)[2:]
        points = torch.special.ndtri(torch.cat([uniform, 1 - uniform]).to(device))
        # With the first three moments exact, the error is of the order of σ⁴.
        root = torch.linalg.cholesky(points.T @ points / len(points))
        self.points = torch.linalg.solve_triangular(root, points.T, upper=False).T @ contrasts_of(count, device)

    def __call__(self, scores: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """For scores [times, components, series, chains] and σ [1, chains]."""
        weights = (scores - scores.amax(1, keepdim=True)).exp()
        total = torch.zeros_like(weights)
        for point in self.points:
            shaken = weights * (point[:, None, None] * sigma).exp()
            total.addcdiv_(shaken, shaken.sum(1, keepdim=True))
        return (total / len(self.points)).clamp(min=1e-300)
