"""How the draws of a fit were made."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SamplerReport:
    """How the draws of an ODE fit were made. The figures are for the run that was kept, after its burn-in.

    Attributes:
        kernel: "independence Metropolis", "t-preconditioned Crank-Nicolson" or "Hamiltonian Monte Carlo". For a
            mixture, " with delayed acceptance" or " within Gibbs" follows.
        acceptance_rate: The share of the proposals that were accepted. Under delayed acceptance, at both stages.
        divergences: The number of proposals that were rejected because their energy was NaN or infinite, as when a
            path blows up, or because the integrator of Hamiltonian Monte Carlo went unstable. Many of the last kind
            warn that the chains may have missed a part of the posterior.
        solver_steps: The number of steps that the solver tries on a typical path. None for gradient matching, which
            solves nothing.
        fell_back: Whether the first sampler failed its checks, so that another took over.
        stopped: Whether the time limit or Ctrl-C ended the run before it had converged.
        solves: The number of proposals for which the ODE was solved, those of the warm-up included.
        unsolved: How many of those were rejected only because the solver gave up. Their paths were not blowing up,
            and might have fitted the data.
        tolerance: The relative error that the solver allowed in a step. None for gradient matching.
        obstacle: Why `f` could not be compiled, so that a slower solver ran. None if it was compiled, or never solved.

    Example:
        >>> print(tt.SamplerReport("independence Metropolis", 0.79, divergences=0, solver_steps=8, fell_back=False))
        independence Metropolis, 79% accepted, 0 divergent, 8 solver steps
    """

    kernel: str
    acceptance_rate: float
    divergences: int
    solver_steps: int | None
    fell_back: bool
    stopped: bool = False
    solves: int = 0
    unsolved: int = 0
    tolerance: float | None = None
    obstacle: str | None = None

    def __str__(self) -> str:
        kernel = f"{self.kernel} (the fallback)" if self.fell_back else self.kernel
        facts = [kernel, f"{self.acceptance_rate:.0%} accepted", f"{self.divergences:,} divergent"]
        if self.unsolved:
            facts.append(f"{self.unsolved:,} of {self.solves:,} unsolved")
        if self.tolerance is not None:
            facts.append(f"tolerance {self.tolerance:.0e}")
        if self.solver_steps is not None:
            facts.append(f"{self.solver_steps:,} solver steps")
        if self.obstacle is not None:
            facts.append(f"f not compiled because {self.obstacle}")
        return ", ".join(facts)
