"""What CUDA and ROCm share. cuda.py and rocm.py give it each vendor's calls."""
