# shellcheck shell=bash
set -euo pipefail
/usr/bin/python3 - <<'END'
import multiprocessing
import numpy

matrix = numpy.random.default_rng(1).random((600, 600))
print(numpy.allclose(matrix @ numpy.linalg.inv(matrix), numpy.eye(600), atol=1e-6))
print(round(numpy.linalg.svd(matrix, compute_uv=False)[0], 6), round(abs(numpy.fft.fft2(matrix)[1, 1]), 6))
numpy.save("matrix.npy", matrix)
print((numpy.load("matrix.npy", mmap_mode="r") == matrix).all())
with multiprocessing.Pool(4) as pool:
    print(pool.map(numpy.linalg.matrix_rank, [matrix[:n] for n in (10, 20, 30, 40)]))
END
