"""Kernel ridge regression: (K + alpha W⁻¹) β = y, for each output's alpha and the rows' weights W.

See Saunders, Gammerman and Vovk, "Ridge regression learning algorithm in dual variables", ICML
1998. Targets and coefficients have a row for each output.
"""

from apg_rs._solvers.ridge.methods import solve_given, solve_ridge
from apg_rs._solvers.ridge.system import Fitted, System

__all__ = ["Fitted", "System", "solve_given", "solve_ridge"]
