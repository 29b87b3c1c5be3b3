"""The published granular SVM and its three baselines, for study. For work, use `apg_rs.APGSVC`.

Cheng Fengwei and Wang Wenjian, "Granular SVM algorithm based on affinity propagation", Journal of
Frontiers of Computer Science and Technology 14(7), 2020.

Examples
--------
>>> from sklearn.datasets import make_moons
>>> from apg_rs import paper
>>> X, y = make_moons(2000, noise=0.1, random_state=0)
>>> paper.APG_SVM(random_state=0).fit(X, y).score(X, y)
1.0
"""

from apg_rs.paper._estimators import APG_SVM, DGSVM, GSVM, HGSVM
from apg_rs.paper._levels import Level

__all__ = ["APG_SVM", "DGSVM", "GSVM", "HGSVM", "Level"]
