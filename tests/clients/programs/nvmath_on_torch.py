"""nvmath-python: a matrix product and an FFT of PyTorch's tensors, on two of its streams."""

import nvmath
import torch

for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
    with torch.cuda.stream(stream):
        a, b = (torch.randn(96, 96, dtype=torch.float64, device="cuda") for _ in range(2))
        torch.testing.assert_close(nvmath.linalg.advanced.matmul(a, b), a @ b)
        signal = torch.complex(a, b)
        torch.testing.assert_close(nvmath.fft.fft(signal, axes=[1]), torch.fft.fft(signal))
