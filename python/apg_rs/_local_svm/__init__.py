"""The local SVM: a tree of granules, with an exact SVM in each leaf.

The tree is grown by the steps of Cheng and Wang, "Granular SVM algorithm based on affinity
propagation" (2020). For SVMs on cells, see Meister and Steinwart, "Optimal learning rates for
localized SVMs", JMLR 17, 2016.
"""
