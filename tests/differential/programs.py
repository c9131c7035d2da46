"""Which kind of random program a seed gives."""

from random_kernels import Program
from random_nests import Nest
from random_orders import Orders
from random_reals import Reals
from random_runs import Runs
from random_walks import Walks


def program_of(seed, on_cpu):
    match seed % 8:
        case 1:
            return Walks(seed)
        case 2:
            return Reals(seed)
        case 3:
            return Nest(seed, on_cpu)
        case 5:
            return Runs(seed, on_cpu)
        case 6:
            return Orders(seed, on_cpu)
    return Program(seed)
