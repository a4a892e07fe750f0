"""The worst error that an adversary who knows the algorithm can find."""

from .climb import worst_attack
from .common import unit


class Adversary:
    params = [0.05, 0.1, 0.2]
    param_names = ["eps"]
    timeout = 300

    @unit("sigma")
    def track_worst_error(self, eps):
        return worst_attack(eps=eps)[1]
