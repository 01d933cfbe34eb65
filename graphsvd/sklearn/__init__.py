"""Estimators that replace scikit-learn's."""

from graphsvd.sklearn.decomposition import PCA, TruncatedSVD
from graphsvd.sklearn.lsa import LSA

__all__ = ["LSA", "PCA", "TruncatedSVD"]
