"""What this machine's NVIDIA driver says. Nothing here initialises CUDA, which a forked process could then not use."""

import ctypes


def driver_version() -> str | None:
    """The newest CUDA version that the driver runs, or None without a driver."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    if driver.cuDriverGetVersion(ctypes.byref(version)) != 0:
        return None
    return f"{version.value // 1000}.{version.value % 1000 // 10}"


def capabilities() -> tuple[int, ...]:
    """The GPUs' compute capabilities, such as 86, ascending. All are listed, whatever CUDA_VISIBLE_DEVICES hides."""
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return ()
    if nvml.nvmlInit_v2() != 0:
        return ()
    count, gpu, major, minor, found = ctypes.c_uint(), ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int(), set()
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    for index in range(count.value):
        if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(gpu)) != 0:
            continue  # A cluster may forbid the GPUs of other jobs.
        if nvml.nvmlDeviceGetCudaComputeCapability(gpu, ctypes.byref(major), ctypes.byref(minor)) == 0:
            found.add(10 * major.value + minor.value)
    nvml.nvmlShutdown()
    return tuple(sorted(found))
