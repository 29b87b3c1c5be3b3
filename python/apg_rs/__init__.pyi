from . import paper as paper
from . import plot as plot
from ._cluster import AffinityPropagation as AffinityPropagation
from ._cluster import KMeans as KMeans
from ._granular import APGSVC as APGSVC
from ._granular import APGSVR as APGSVR
from ._io import load as load
from ._io import save as save
from ._metric_learning import LMNN as LMNN
from ._metric_learning import NCA as NCA
from ._neighbors import CoverTree as CoverTree
from ._neighbors import KDTree as KDTree
from ._neighbors import KNeighborsClassifier as KNeighborsClassifier
from ._neighbors import KNeighborsRegressor as KNeighborsRegressor
from ._neighbors import NearestNeighbors as NearestNeighbors
from ._ridge import KernelRidge as KernelRidge
from ._svm import SVC as SVC
from ._svm import SVR as SVR
from ._svm import LocalSVC as LocalSVC
from ._svm import LocalSVR as LocalSVR
from ._svm import NuSVC as NuSVC
from ._svm import NuSVR as NuSVR
from ._svm import OneClassSVM as OneClassSVM
from ._tables import TableEncoder as TableEncoder
from ._tuning import KernelSearchCV as KernelSearchCV

__version__: str
