"""What bundles and OCT share: devices, model files, CUDA graphs, tiling, compiled kernels and SIMD."""
