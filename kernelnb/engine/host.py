"""The shape of the SIMD unit that Numba compiles for."""

import os

from numba.core import config
from numba.core.codegen import get_host_cpu_features

FEATURES: str = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

# A strip is as many registers as let four accumulators and their operands stay in registers.
if "+avx512f" in FEATURES.split(","):
    REGISTER_BYTES, STRIP_REGISTERS = 64, 4
elif "+avx2" in FEATURES.split(","):
    REGISTER_BYTES, STRIP_REGISTERS = 32, 2
else:
    REGISTER_BYTES, STRIP_REGISTERS = 16, 4 if "+neon" in FEATURES.split(",") else 2
STRIP_BYTES = REGISTER_BYTES * STRIP_REGISTERS
# The float64 values in a register.
LANES = REGISTER_BYTES // 8

# With NUMBA_BOUNDSCHECK=1, vector loads and stores are checked like scalar ones.
BOUNDS_CHECKED = bool(int(os.environ.get("NUMBA_BOUNDSCHECK", "0")))
