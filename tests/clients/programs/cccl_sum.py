"""cuda-cccl: a sum over the device, whose scratch memory comes from cuda.core."""

import cupy
import numpy as np
from cuda import compute

values, total = cupy.arange(1000, dtype=np.int32), cupy.zeros(1, np.int32)
compute.reduce_into(
    d_in=values, d_out=total, num_items=1000, op=compute.OpKind.PLUS, h_init=np.int32([7])
)
assert total.get()[0] == 7 + sum(range(1000))
