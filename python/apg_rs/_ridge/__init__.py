"""Kernel ridge regression: (K + alpha W⁻¹) β = y, for each output's alpha and the rows' weights W.

See Saunders, Gammerman and Vovk, "Ridge regression learning algorithm in dual variables", ICML
1998. Targets and coefficients have a row for each output.
"""
