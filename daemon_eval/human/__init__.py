"""Human judgments: collecting them, ranking systems by them, and testing metrics against them."""

from daemon_eval.human.correlation import Correlations, correlate
from daemon_eval.human.evidence import Evidence
from daemon_eval.human.ranking import Ranking, rank
from daemon_eval.human.reading import read_judgments
from daemon_eval.human.sheets import Sheet, sheet

__all__ = [
    "Correlations", "Evidence", "Ranking", "Sheet", "correlate", "rank",
    "read_judgments", "sheet",
]  # fmt: skip
