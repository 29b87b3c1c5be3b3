"""LIBSVM's model files, as `svm-train` writes them and `svm-predict` reads them.

A file has a header of named lines, and then a line for each vector: its coefficients, and its
entries as `index:value`. Vectors are grouped by class. Each pair of classes has the output
f = Σ βⱼ K(vⱼ, x) − rho, which is positive for the one that is listed first.
"""

#: Lines of the header that no method here uses, by the attribute that carries each back out: the
#: scale of a regression's residuals, and the quantiles of one class's decision values.
CARRIED_LINES = {"probA_": "probA", "prob_density_marks_": "prob_density_marks"}
