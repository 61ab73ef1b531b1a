/* kernels.cpp: Weft's kernels as host code. The headers under shim/ come first on the path. */
#include "gpu/kernels/kernels.cu"
