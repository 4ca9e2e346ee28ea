"""The constants of a fit. A snapshot stores those that made it, and decides by them."""

from holue_gallery.constants import Constants
from holue_gallery.fit.authors.pooling import PoolingConfig
from holue_gallery.fit.contamination import ContaminationConfig
from holue_gallery.fit.data import DataConfig
from holue_gallery.fit.fusing import FuserConfig
from holue_gallery.fit.geometry import SharpeningConfig
from holue_gallery.fit.kappa import KappaConfig
from holue_gallery.fit.limits import LimitsConfig
from holue_gallery.fit.neighbours import NeighboursConfig
from holue_gallery.fit.paper.arcface import ArcFaceConfig
from holue_gallery.fit.sample import QuickConfig
from holue_gallery.fit.stacking import StackerConfig
from holue_gallery.fit.whitening import WhiteningConfig
from holue_gallery.space.cohort import CohortConfig


class FitConfig(Constants):
    data: DataConfig = DataConfig()

    whitening: WhiteningConfig = WhiteningConfig()
    arcface: ArcFaceConfig = ArcFaceConfig()
    kappa: KappaConfig = KappaConfig()
    sharpening: SharpeningConfig = SharpeningConfig()
    neighbours: NeighboursConfig = NeighboursConfig()
    cohort: CohortConfig = CohortConfig()

    stacker: StackerConfig = StackerConfig()
    contamination: ContaminationConfig = ContaminationConfig()
    limits: LimitsConfig = LimitsConfig()
    fuser: FuserConfig = FuserConfig()
    pooling: PoolingConfig = PoolingConfig()
    quick: QuickConfig = QuickConfig()
