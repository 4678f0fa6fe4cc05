// The kernels' side of `launch_early` in runtime/modules.py. Before sm_90 no launch is early.
#pragma once

// Once each block has called this, an early launch behind this kernel may start.
__device__ __forceinline__ void let_next_kernel_start() {
#if defined(__CUDACC_RTC__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Until this returns, the kernel before this one may still be reading and writing.
__device__ __forceinline__ void await_earlier_kernels() {
#if defined(__CUDACC_RTC__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
