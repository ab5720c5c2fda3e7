"""The joint transforms, by kind."""

from quappy.transforms.correlation import Correlation
from quappy.transforms.ordered import BoundedOrdered, Ordered
from quappy.transforms.simplex import Simplex
from quappy.transforms.structure_sums import SumToZero
from quappy.transforms.transform import JointTransform

JOINT_TRANSFORMS: dict[str, type[JointTransform]] = {
    each.kind: each for each in (Ordered, BoundedOrdered, Correlation, Simplex, SumToZero)
}
