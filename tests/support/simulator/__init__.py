"""A GPU simulator that stands in for the CUDA and HIP drivers. docs/gpu.md says what it checks.

launch.py builds driver/ and sets up a process's environment. In that process, site/ installs
hooks.py, which notes the text behind each binary that NVRTC or HIPRTC returns. When the driver is
given a binary, host_build.py compiles that text for the host, with the headers in kernel/.
"""
