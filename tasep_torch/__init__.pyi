from .lattice.diagram import count_trials as count_trials
from .lattice.models import TASEP as TASEP
from .lattice.simulation import Run as Run
from .lattice.simulation import simulate as simulate
from .species.em import EMFit as EMFit
from .species.em import fit_em as fit_em
from .species.gibbs import GibbsFit as GibbsFit
from .species.gibbs import fit_gibbs as fit_gibbs
